"""Stage the repository's Markdown for Zensical, which builds the site from zensical.toml.

The sources are written to be read in the repository. Staging adds the pages that exist only on the
site, inserts excerpts of the result tables, redirects the links that leave docs/, and converts
LaTeX to MathML, which browsers render without a script.
"""

import json
import re
import shutil
import tomllib
from pathlib import Path

from math_core import LatexToMathML
from result_excerpts import insert_excerpts, read_tables

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
STAGING_DIRECTORY = ROOT / "build" / "docs"

ROOT_PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}
MODULES_WITH_PRIVATE_BASES = ("social_rec_env", "social_rec_env.bench")
"""Their classes' inherited members are listed, since the base classes have no page."""
EXAMPLE_LANGUAGES = {".py": "python", ".toml": "toml"}

# Code is matched too, so that a dollar sign or a link inside it is left unchanged.
TOKEN_PATTERN = re.compile(
    r"(?ms)^```math\n(?P<equation>.*?)^```$"
    r"|^```.*?^```$|`[^`]+`"
    r"|\$(?P<formula>[^$\n]+)\$"
    r"|\]\((?!https?:|#)(?P<link>[^)]+)\)"
)
MARKDOWN_ESCAPES = {ord(character): f"&#{ord(character)};" for character in "*_|[]\\`"}
MATH_CONVERTER = LatexToMathML()


def convert_math(latex: str, *, is_block: bool) -> str:
    """Return the MathML of a formula, without characters that Markdown would interpret."""
    mathml = MATH_CONVERTER.convert_with_local_state(latex, displaystyle=is_block)
    mathml = mathml.translate(MARKDOWN_ESCAPES)
    # Python-Markdown would treat a bare <math> at the start of a line as a block.
    return f'<div class="equation">{mathml}</div>' if is_block else f"<span>{mathml}</span>"


def resolve_link(link: str, page: Path) -> str:
    """Return the site's address for a relative link of `page`."""
    relative_path, separator, anchor = link.partition("#")
    target = (page.parent / relative_path).resolve().relative_to(ROOT.resolve())
    match target.parts:
        case ["docs", *parts]:
            return "/".join(parts) + separator + anchor
        case ["examples", name]:
            return f"examples.md#{name.replace('.', '')}"
        case ["CITATION.cff"]:
            return "citing.md"
        case [name] if name in ROOT_PAGES:
            return ROOT_PAGES[name] + separator + anchor
    raise ValueError(f"{page} links to {link!r}, which is not part of the site")


def convert_page(page: Path) -> str:
    """Return a page's Markdown with its links resolved and its mathematics converted."""

    def convert_token(token: re.Match[str]) -> str:
        match token.lastgroup:
            case "equation" | "formula" as kind:
                return convert_math(token[kind], is_block=kind == "equation")
            case "link":
                return f"]({resolve_link(token['link'], page)})"
        return token[0]

    return TOKEN_PATTERN.sub(convert_token, page.read_text(encoding="utf-8"))


def format_listing(path: Path, language: str) -> str:
    """Return a file's content as a fenced code block."""
    return f"```{language}\n{path.read_text(encoding='utf-8')}```\n"


def build_examples_page() -> str:
    """Return a page with a section for each file in examples/."""
    sections = (
        f"## {path.name}\n\n{format_listing(path, EXAMPLE_LANGUAGES[path.suffix])}"
        for path in sorted((ROOT / "examples").iterdir())
        if path.suffix in EXAMPLE_LANGUAGES
    )
    return "\n".join(["# Examples\n\nThese files are in the directory `examples/`.\n", *sections])


def build_api_page(module: str) -> str:
    """Return a page that mkdocstrings fills with the docstrings of a module's public names."""
    options = {"heading_level": 1, "inherited_members": module in MODULES_WITH_PRIVATE_BASES}
    return f"---\ntitle: {module}\n---\n\n::: {module}\n    options: {json.dumps(options)}\n"


def list_navigation_pages() -> set[str]:
    """Return the names of the pages that zensical.toml lists."""
    config = tomllib.loads((ROOT / "zensical.toml").read_text(encoding="utf-8"))
    return set(re.findall(r"[\w./-]+\.md", str(config["project"]["nav"])))


def stage_pages() -> None:
    """Replace the staging directory with the site's pages, images and style sheet."""
    listed_names, tables = list_navigation_pages(), read_tables(DOCS)
    pages = {path.name: insert_excerpts(convert_page(path), tables) for path in DOCS.glob("*.md")}
    pages |= {name: convert_page(ROOT / source) for source, name in ROOT_PAGES.items()}
    api_names = [name for name in listed_names if name.startswith("api/")]
    pages |= {name: build_api_page(Path(name).stem) for name in api_names}
    pages["examples.md"] = build_examples_page()
    pages["citing.md"] = f"# Citing\n\n{format_listing(ROOT / 'CITATION.cff', 'yaml')}"

    shutil.rmtree(STAGING_DIRECTORY, ignore_errors=True)
    (STAGING_DIRECTORY / "api").mkdir(parents=True)
    shutil.copytree(DOCS / "images", STAGING_DIRECTORY / "images")
    shutil.copy(ROOT / "tools" / "site.css", STAGING_DIRECTORY)
    for name, text in pages.items():
        text = text.replace(" ± ", "\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}")
        (STAGING_DIRECTORY / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    stage_pages()
