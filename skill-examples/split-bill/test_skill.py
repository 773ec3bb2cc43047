import pytest
import skill  # noqa: F401
from skillhost import Error
from skillhost_mock import Host


def test_a_dinner_is_split_once_its_guests_are_named():
    with Host() as host:
        session = host.start()
        with pytest.raises(Error, match="two or more"):
            session.reply("Ann")
        session.reply("Ann, Bo")
        session.reply(1000)
        assert session.output == [{"payer": "Bo", "payee": "Ann", "cents": 500}]
