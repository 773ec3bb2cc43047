"""The Skills extension, through the official client, which checks each entry and each file's digest."""

import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.oauth import BearerAuth
from mcp.extensions.skills.client import SkillsClientExtension

pytestmark = pytest.mark.anyio
PDF = "---\nname: pdf\ndescription: Merges PDFs.\nlicense: MIT\nmetadata:\n  tags: [a, b]\n---\nMerge.\n"


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_a_caller_lists_and_reads_the_skills_that_their_bindings_give(home, transport):
    files = {
        "pdf/SKILL.md": PDF,
        "pdf/forms/a b.md": "\ufeffOne.\r\n",
        "odd/SKILL.md": "---\nname: Odd Name\ndescription: Use it: now\n---\nGo.\n",
    }
    for path, text in files.items():
        (home.folder / "bundles" / path).parent.mkdir(parents=True, exist_ok=True)
        (home.folder / "bundles" / path).write_bytes(text.encode())
    (home.folder / "bundles/pdf/logo.png").write_bytes(b"\x89PNG\xff")
    home.run("import", "bundles", "--publisher", "team", "--approve")
    home.skill("coach", files={"instructions.md": "Old.\n"})
    home.skill("coach", files={"instructions.md": "New.\n"}, version="2.0.0")
    home.skill("off", files={"instructions.md": "Off.\n"})
    home.run("bind", "acme/coach", "--scope", "user:local", "--version", "1.0.0")
    home.run("bind", "acme/off", "--scope", "user:local", "--off")
    server, options = StdioServerParameters(**home.run("mcp", "--print-config")["mcpServers"]["skillhost"]), {}
    if transport == "http":
        server, options = home.serve() + "/mcp", {"auth": BearerAuth(home.key("mcp", "--user", "local"))}

    async with Client(server, extensions=[SkillsClientExtension()], **options) as client:
        skills = client.extension(SkillsClientExtension)
        coach, odd, pdf = (await skills.list_skills()).skills
        assert [coach.name, odd.name, odd.description] == ["coach", "odd-name", "Use it: now"]
        assert (await skills.read_file(coach)).text.endswith("---\n\nOld.\n")
        assert (await skills.read_file(odd)).text.endswith("Go.\n")
        assert (await skills.get_skill("skill://team/pdf/SKILL.md")).skill == pdf
        assert pdf.frontmatter["metadata"] == {"tags": ["a", "b"]} and (await skills.read_file(pdf)).text == PDF
        for path in ("forms/a%20b.md", "logo.png"):
            await skills.read_file(pdf, path)
        children = (await skills.read_directory("skill://team/pdf")).resources
        assert [(it.name, it.mime_type) for it in children] == [
            ("SKILL.md", "text/markdown"),
            ("forms", "inode/directory"),
            ("logo.png", "image/png"),
        ]
        assert [it.name for it in (await skills.read_directory(children[1].uri)).resources] == ["a b.md"]
        for refused in (
            skills.get_skill("skill://acme/off/SKILL.md"),
            skills.get_skill("skill://acme/none/SKILL.md"),
            skills.read_directory("skill://team/pdf/logo.png"),
        ):
            with pytest.raises(MCPError) as refusal:
                await refused
            assert refusal.value.code == -32602
