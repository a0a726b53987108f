"""Excerpts of the result tables, for the site's section on each agent and each id.

A table stands once in docs/, between `<!-- marker -->` and `<!-- end -->`. These comments, which
are invisible in the repository, are replaced by parts of the tables:

    <!-- rows of AGENT -->              the agent's rows of every table in `AGENT_TABLES`
    <!-- column HEADER of MARKER -->    one column of a table, beside the agents' names
    <!-- table MARKER -->               a whole table
"""

import re
from pathlib import Path
from typing import NamedTuple

AGENT_TABLES = {
    "leaderboard": "Cumulative regret on the paper's task",
    "leaderboard-more": "Cumulative regret in small and fitted worlds",
    "stream": "Normalized regret of contextual bandits",
    "slates-auto": "Normalized regret with slates, against per-user LinUCB",
    "slates-baselines": "Normalized regret with slates, for the other agents",
    "nonstationary": "Normalized regret in non-stationary worlds",
    "echo": "Reward under recommendation influence",
    "lastfm": "Lift on Last.fm",
    "ciao": "Lift on Ciao",
}
"""The caption of each table that compares agents, by marker."""
CAPTIONS = AGENT_TABLES | {
    "large-episodes": "Time, memory and regret in large worlds",
    "lastfm-uniform": "Lift on Last.fm under the published protocol",
}
LABEL_HEADERS = ("reveal", "agent")

TABLE_PATTERN = re.compile(r"<!-- (\S+) -->\n((?:\|[^\n]*\n)*)<!-- end -->")
DIRECTIVE_PATTERN = re.compile(
    r"<!-- (?:rows of (?P<agent>\S+)|(?:column (?P<column>.+) of|table) (?P<marker>\S+)) -->"
)


class Table(NamedTuple):
    """A table's cells, and the address of the section that gives its method."""

    header: list[str]
    rows: list[list[str]]
    link: str


def read_tables(directory: Path) -> dict[str, Table]:
    """Return the generated tables of the pages in `directory`, by marker."""
    tables = {}
    for page in directory.glob("*.md"):
        text = page.read_text(encoding="utf-8")
        for match in TABLE_PATTERN.finditer(text):
            lines = [line[2:-2].split(" | ") for line in match[2].splitlines()]
            header, rows = lines[0] if lines else [], lines[2:]
            heading = re.findall(r"(?m)^##+ (.+)", text[: match.start()])[-1]
            anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            tables[match[1]] = Table(header, rows, f"{page.name}#{anchor}")
    return tables


def select_agent_rows(table: Table, agent: str) -> Table:
    """Return the rows whose agent is `agent`, with or without a suffix such as ", tuned"."""
    pattern = re.compile(rf"`?{re.escape(agent)}`?(,.*)?")
    rows = [row for row in table.rows if pattern.fullmatch(row[table.header.index("agent")])]
    return table._replace(rows=rows)


def select_column(table: Table, name: str) -> Table:
    """Return the label columns and the column `name`, without the rows in which it is empty."""
    indices = [index for index, header in enumerate(table.header) if header in LABEL_HEADERS]
    indices.append(table.header.index(name))
    header, *rows = ([row[index] for index in indices] for row in [table.header, *table.rows])
    return Table(header, [row for row in rows if row[-1]], table.link)


def format_excerpt(table: Table, marker: str) -> str:
    """Return a collapsed block with the table and a link to its method."""
    rows = [table.header, ["---"] * len(table.header), *table.rows]
    lines = "".join(f"    | {' | '.join(row)} |\n" for row in rows)
    source = f"    See [the full results and their method]({table.link}).\n"
    return f'??? abstract "{CAPTIONS[marker]}"\n\n{lines}\n{source}'


def insert_excerpts(text: str, tables: dict[str, Table]) -> str:
    """Return `text` with each directive replaced by its excerpts."""

    def expand_directive(directive: re.Match[str]) -> str:
        agent, column, marker = directive.group("agent", "column", "marker")
        if agent:
            excerpts = {marker: select_agent_rows(tables[marker], agent) for marker in AGENT_TABLES}
        else:
            excerpts = {marker: select_column(tables[marker], column) if column else tables[marker]}
        blocks = [format_excerpt(table, marker) for marker, table in excerpts.items() if table.rows]
        if agent and not blocks:
            raise ValueError(f"no table has a row for {directive[0]}")
        return "\n".join(blocks)

    return DIRECTIVE_PATTERN.sub(expand_directive, text)
