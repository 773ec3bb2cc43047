"""The example chat server that embeds the library."""

import socket


def start(home):
    host, port = home.start(home.examples / "chat", home.path, "127.0.0.1:0").stdout.readline().split(":")
    connection = socket.create_connection((host, int(port)), timeout=120)
    reader, writer = connection.makefile("r"), connection.makefile("w")
    print("ann", file=writer, flush=True)
    assert reader.readline() == "Your name?\n"
    return reader, writer


def test_consent_a_tool_a_workflow_and_a_notification(home):
    home.example("notes")
    home.example("trip-planner")
    home.skill("probe", "permissions = ['notify']\nscopes = ['background']")
    home.run("grant", "acme/probe", "notify", "--scope", "system")
    reader, writer = start(home)
    for said, expected in [
        ("remember that the gate code is 4711", 'May examples/notes use ["kv"]?'),
        ("yes", "gate code is 4711"),
        ("plan a trip to Lisbon", "May examples/trip-planner"),
        ("yes", "Where would you like to go?"),
        ("Lisbon", "How many days in Lisbon?"),
        ("many", "whole number"),
        ("1", "itinerary"),
        ("zzz", "no tool"),
    ]:
        print(said, file=writer, flush=True)
        assert expected in reader.readline()
    steps = '{"steps": [["notify", "Time to pack"]]}'
    home.run("schedule", "add", "acme/probe", "--tool", "run", "--at", "1s", "--input", steps, "--user", "ann")
    assert reader.readline() == "[acme/probe] Time to pack\n"
