"""Code that is passed from Python runs as it is in memory, or raises."""

import importlib
import subprocess
import sys
import types
from pathlib import Path

import gymnasium as gym
import pytest
from scipy import special

from social_rec_agents import CoLin, PolicyAgent
from social_rec_env import TrueProfiles
from social_rec_env.bench import AgentSpec, check_agent
from social_rec_env.bench.config.fingerprint import Fingerprint

pytestmark = pytest.mark.usefixtures("disable_plots")

NOTEBOOK_CELL = """
import abc, dataclasses, typing
lazy import numpy as np
lazy import module_that_is_not_installed
if typing.TYPE_CHECKING:
    from social_rec_env import Briefing
ITEM = {item}
@dataclasses.dataclass
class Cell(abc.ABC):
    briefing: Briefing
    seed: int
    KINDS = {{"a", "b", "c"}}
    @property
    def item(self) -> int: return ITEM + {offset}
    def act(self, observation: Briefing = None) -> np.ndarray:
        return np.full(10, self.item) if self.item else module_that_is_not_installed.f()
    def observe(self, action, ratings): pass
"""


def define_class(item=1, offset=0, first_line=0):
    namespace = {"__name__": "__main__"}
    source = "\n" * first_line + NOTEBOOK_CELL.format(item=item, offset=offset)
    exec(compile(source, f"cell{first_line}", "exec"), namespace)
    return namespace["Cell"]


@pytest.fixture
def import_agent_module(user_agent_module, monkeypatch, tmp_path):
    def import_module(*replacements):
        source = Path("custom.py").read_text()
        for old, new in replacements:
            source = source.replace(old, new)
        Path(f"custom_{tmp_path.name}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        return importlib.import_module(f"custom_{tmp_path.name}"), importlib.import_module(
            user_agent_module.stem
        )

    return import_module


def test_notebook_class_is_keyed_by_content(run_small_benchmark, tmp_path, get_played_items):
    classes = [define_class(), define_class(first_line=3), define_class(2), define_class(1, 2)]
    results = [
        run_small_benchmark(agent_class, out=tmp_path, resume=True, seeds=[0])
        for agent_class in classes
    ]
    assert results[0].frame.equals(results[1].frame)
    assert [get_played_items(result)[0] for result in results] == [1, 1, 2, 3]


def test_key_is_stable_under_lazy_imports_annotations_and_processes():
    agent_class = define_class()
    key = Fingerprint(agent_class).key
    agent_class(None, 0).act()
    agent_class.act.__globals__["Briefing"] = int
    assert agent_class.__annotations__
    script = NOTEBOOK_CELL.format(item=1, offset=0)
    script += (
        f"from {Fingerprint.__module__} import Fingerprint\nprint(Fingerprint(Cell).key, end='')"
    )
    keys = {subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2)}
    assert Fingerprint(agent_class).key == key
    assert len(keys) == 1


def test_annotations_imported_for_type_checking_only(
    run_small_benchmark, import_agent_module, get_played_items
):
    module, _ = import_agent_module(("briefing, seed,", "briefing: Briefing, seed: int,"))
    for agent in (module.Custom, f"{module.__name__}.py:Custom", define_class()):
        check_agent(agent)
        assert get_played_items(run_small_benchmark(agent, seeds=[0])) == [1]


@pytest.mark.parametrize("keyword", ["import", "lazy import"])
def test_changes_in_memory_take_effect(
    run_small_benchmark, import_agent_module, get_played_items, keyword
):
    module, helper = import_agent_module(("import helper_", f"{keyword} helper_"))

    def get_item():
        return get_played_items(
            run_small_benchmark(module.Custom, out="out", resume=True, seeds=[0])
        )[0]

    helper.ITEM = 2
    assert get_item() == 2
    helper.ITEM = 1
    assert get_item() == 1
    module.Custom.OFFSET = 6
    assert get_item() == 7
    module.Custom.act = lambda self, observation: [12] * 10
    assert get_item() == 12


def test_change_to_a_module_that_a_function_imports_raises(
    run_small_benchmark, import_agent_module, user_agent_module, get_played_items
):
    statement = f"import {user_agent_module.stem} as helper\n"
    module, helper = import_agent_module(
        (statement, ""), ("        self.item =", f"        {statement}        self.item =")
    )
    assert get_played_items(run_small_benchmark(module.Custom, seeds=[0])) == [1]
    helper.ITEM = 2
    with pytest.raises(ValueError, match=rf"{user_agent_module.stem}\.ITEM"):
        run_small_benchmark(module.Custom)


def test_change_to_a_built_in_class_raises(run_small_benchmark, monkeypatch):
    monkeypatch.setattr(PolicyAgent, "LIMIT", 3, raising=False)
    with pytest.raises(ValueError, match=r"PolicyAgent\.LIMIT"):
        run_small_benchmark(AgentSpec(PolicyAgent, {"policy": print}))


def test_built_in_class_is_unchanged_by_its_lazy_imports(run_small_benchmark):
    spec = AgentSpec(CoLin, {"clusters": 2})
    spec.build(gym.make("SocialRecSmall-v0"), 0)
    assert run_small_benchmark(spec).summary().runs.tolist() == [2]


def test_change_to_a_built_in_wrapper_raises(run_small_benchmark, monkeypatch):
    spec = AgentSpec("random", wrappers=[TrueProfiles])
    assert run_small_benchmark(spec).all_groups[0].sees_hidden_state
    monkeypatch.setattr(TrueProfiles, "reveals_hidden_state", False)
    with pytest.raises(ValueError, match=r"TrueProfiles\.reveals_hidden_state"):
        run_small_benchmark(spec)


def test_scipy_function_has_one_fingerprint_whichever_module_imported_it(monkeypatch):
    expected = Fingerprint(special.ndtr).key
    first_module = types.ModuleType("first_module")
    first_module.ndtr = special.ndtr
    modules = {"first_module": first_module} | sys.modules
    for name in modules:  # Insert the new module before all the others.
        monkeypatch.delitem(sys.modules, name, raising=False)
        monkeypatch.setitem(sys.modules, name, modules[name])
    assert Fingerprint(special.ndtr).key == expected != Fingerprint(special.erf).key
