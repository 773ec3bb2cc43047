"""Ordinary libraries, a server that each customer hosts, and a spreadsheet in and out."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import openpyxl
import requests
from skillhost import Error, attachments, context, endpoint, put_artifact, tool

XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


@dataclass
class Summary:
    open: int
    overdue: list[str]


def open_issues(project: str) -> Iterator[dict[str, Any]]:
    """The host adds the user's email address and token to each request."""
    query = f'project = "{project}" AND resolution = Unresolved ORDER BY priority DESC'
    start = 0
    while True:
        fields = {"jql": query, "fields": "summary,created,duedate,components", "startAt": start, "maxResults": 500}
        response = requests.get(f"{endpoint('jira')}/rest/api/2/search", {name: str(it) for name, it in fields.items()})
        if not response.ok:
            raise Error("jira_refused", f"Jira answered {response.status_code}", response.status_code >= 500)
        page = response.json()
        yield from page["issues"]
        start += len(page["issues"])
        if not page["issues"] or start >= page["total"]:
            return


def owners() -> dict[str, object]:
    """From the attached spreadsheets, whose rows are a component and its owner."""
    files = [content for name, content in attachments().items() if name.lower().endswith(".xlsx")]
    sheets = [openpyxl.load_workbook(io.BytesIO(content)).worksheets[0] for content in files]
    rows = [row for sheet in sheets for row in sheet.iter_rows(max_col=2, values_only=True)]
    return {str(component).strip().casefold(): owner for component, owner in rows}


@tool
def triage(project: Annotated[str, "The project's key, such as OPS.", {"pattern": "^[A-Za-z0-9_]+$"}]) -> Summary:
    """List a Jira project's open issues in a spreadsheet. An attached one may give each component's owner."""
    zone, owner_of = ZoneInfo(context()["time_zone"] or "UTC"), owners()
    today, summary = datetime.now(zone).date(), Summary(0, [])
    book = openpyxl.Workbook()
    sheet = book.worksheets[0]
    sheet.append(["Issue", "Summary", "Created", "Due", "Owner"])
    for issue in open_issues(project):
        fields = issue["fields"]
        created = datetime.fromisoformat(fields["created"]).astimezone(zone).replace(tzinfo=None)
        due = date.fromisoformat(fields["duedate"]) if fields["duedate"] else None
        known = (owner_of.get(component["name"].casefold()) for component in fields["components"])
        title = "".join(filter(str.isprintable, fields["summary"]))
        sheet.append([issue["key"], title, created, due, next(filter(None, known), None)])
        summary.open += 1
        if due and due < today:
            summary.overdue.append(issue["key"])
    # Or a title that starts with `=` would be a formula.
    for cell in (cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"):
        cell.data_type = "s"
    file = io.BytesIO()
    book.save(file)
    put_artifact("triage.xlsx", XLSX, file.getvalue())
    return summary
