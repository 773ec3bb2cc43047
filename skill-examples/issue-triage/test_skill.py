import io
from datetime import datetime

import openpyxl
import skill
from skillhost_mock import Host


def test_the_spreadsheet_has_local_times_owners_and_no_formulas():
    owners, file = openpyxl.Workbook(), io.BytesIO()
    owners.active.append(["Billing ", "Ann"])
    owners.save(file)
    fields = {"summary": "=1+1", "created": "2020-03-01T23:30:00.000+0000", "duedate": None}
    issue = {"key": "OPS-1", "fields": {**fields, "components": [{"name": "billing"}]}}

    with Host(time_zone="Asia/Tokyo", endpoints={"jira": "https://jira.example.com"}) as host:
        host.attachments["Owners.XLSX"] = file.getvalue()
        host.respond("GET", "https://jira.example.com/rest/api/2/search", json={"total": 1, "issues": [issue]})
        assert skill.triage("OPS") == skill.Summary(open=1, overdue=[])

    row = openpyxl.load_workbook(io.BytesIO(host.artifacts["triage.xlsx"])).active[2]
    assert [cell.value for cell in row] == ["OPS-1", "=1+1", datetime.fromisoformat("2020-03-02T08:30"), None, "Ann"]
    assert row[1].data_type == "s"
