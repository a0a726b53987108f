"""What the fork server imports once, so that a run of user code does not import it again."""

import importlib

from social_rec_env.bench.execution import provenance

for module_name in ("networkx", "scipy.special"):
    importlib.import_module(module_name)
for package_name in ("social_rec_env", "social_rec_env.bench", "social_rec_agents"):
    package = importlib.import_module(package_name)
    for name in package.__all__:
        getattr(package, name)  # Resolves a lazy import.
provenance.get_versions()
