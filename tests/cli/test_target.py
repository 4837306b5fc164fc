import pytest

from sayso_sidecar import datadir
from sayso_sidecar.cli.target import Target, locate
from sayso_sidecar.errors import UserError


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    home = datadir.prepare(None)
    (home / "admin.token").write_text("secret\n")
    return home


def test_beside_a_sidecar_nothing_needs_setting(home):
    with datadir.announce(home, "127.0.0.1:5000"):
        assert locate(None, None, None) == Target("127.0.0.1:5000", "secret")
        assert locate("http://127.0.0.1:5000/", None, None).token == "secret"
        assert locate(None, "mine", None) == Target("127.0.0.1:5000", "mine")


@pytest.mark.parametrize("other", ["127.0.0.1:5001", "gate.example:5000", "unix:/run/other"])
def test_the_admin_token_is_for_the_announced_address_alone(home, other):
    with datadir.announce(home, "127.0.0.1:5000"), pytest.raises(UserError, match="needs a token"):
        locate(other, None, None)


def test_the_admin_token_is_not_for_whoever_has_a_dead_sidecars_port(home):
    (home / "address").write_text("127.0.0.1:5000\n")
    with pytest.raises(UserError, match="No sidecar is running"):
        locate(None, None, None)
    with pytest.raises(UserError, match="needs a token"):
        locate("127.0.0.1:5000", None, None)


def test_a_token_alone_means_the_default_port_unless_a_directory_is_named(home):
    assert locate(None, "mine", None).address == "127.0.0.1:7297"
    with pytest.raises(UserError, match="No sidecar is running"):
        locate(None, "mine", home)


@pytest.mark.parametrize(
    ("typed", "address"),
    [
        ("gate.example", "gate.example:7297"),
        (" Gate.example:80 ", "gate.example:80"),
        ("[::1]", "[::1]:7297"),
        ("https://gate.example/", "https://gate.example:7297"),
        ("unix:///run/sayso", "unix:/run/sayso"),
    ],
)
def test_addresses_are_read_as_people_type_them(home, typed, address):
    assert locate(typed, "mine", None).address == address


@pytest.mark.parametrize("typed", ["", "a:b", "a:0", "a:99999", "::1", "htps://a", "https://a/b"])
def test_a_bad_address_names_the_forms(home, typed):
    with pytest.raises(UserError, match="HOST"):
        locate(typed, "mine", None)


@pytest.mark.parametrize("token", ["", "a\nb", "\u201cquoted\u201d"])
def test_a_mangled_token_is_refused_and_never_replaced_by_the_admins(home, token):
    with datadir.announce(home, "127.0.0.1:5000"), pytest.raises(UserError, match="token"):
        locate(None, token, None)
