"""The Python client against servers that want a token, TLS or a certificate."""

import certificates
import pytest
import zooparity
from driver import CPU_SIDES, Server
from zooparity.testing import assert_parity

TOKEN = "a-token-of-some-length"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    made = certificates.make(folder := tmp_path_factory.mktemp("access"))
    made.tokens = folder / "tokens"
    made.tokens.write_text(f"# For the tests.\n\n{TOKEN}\n")
    return made


@pytest.fixture(scope="module")
def tls_and_token(files):
    tls = ["--tls-cert", files.server_cert, "--tls-key", files.server_key]
    with Server(*tls, "--token-file", files.tokens) as server:
        yield server.address


@pytest.fixture(scope="module")
def mutual_tls(files):
    tls = ["--tls-cert", files.server_cert, "--tls-key", files.server_key]
    with Server(*tls, "--tls-client-ca", files.ca) as server:
        yield server.address


def models(address, **access):
    with zooparity.Client(address, **access) as client:
        return client.models()


def test_a_token_goes_with_every_call(tls_and_token, files):
    with zooparity.Client(tls_and_token, tls_ca=files.ca, token=TOKEN) as client:
        assert_parity(client.compare("every_layer", backend=CPU_SIDES, seed=1, image_size=16))


def test_a_token_needs_no_tls(files):
    with Server("--token-file", files.tokens) as server:
        assert models(server.address, token_file=files.tokens)


@pytest.mark.parametrize("token", [None, "another-token-of-some-length"])
def test_a_wrong_token_is_not_waited_out(token, tls_and_token, files):
    with pytest.raises(zooparity.NotAuthenticatedError, match="token"):
        models(tls_and_token, tls_ca=files.ca, token=token, wait=600)


def test_an_untrusted_server_is_not_spoken_to(tls_and_token, files):
    for trust in ({"tls": True}, {"tls_ca": files.other_ca}):
        with pytest.raises(zooparity.UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
            models(tls_and_token, token=TOKEN, **trust)
    with pytest.raises(zooparity.UnavailableError, match="check the tls keywords"):
        models(tls_and_token)


def test_mutual_tls_takes_only_the_right_certificate(mutual_tls, files):
    assert models(mutual_tls, tls_ca=files.ca, tls_cert=files.client_cert, tls_key=files.client_key)
    with pytest.raises(zooparity.NotAuthenticatedError, match="certificate"):
        models(mutual_tls, tls_ca=files.ca)
    stranger = {"tls_cert": files.stranger_cert, "tls_key": files.stranger_key}
    with pytest.raises((zooparity.NotAuthenticatedError, zooparity.UnavailableError)):
        models(mutual_tls, tls_ca=files.ca, **stranger)


def test_the_environment_gives_the_defaults(tls_and_token, mutual_tls, files, monkeypatch):
    monkeypatch.setenv("ZOOPARITY_TOKEN", TOKEN + "\n")
    monkeypatch.setenv("ZOOPARITY_TLS_CA", str(files.ca))
    assert models(tls_and_token)
    with pytest.raises(zooparity.NotAuthenticatedError):
        models(tls_and_token, token="a-keyword-comes-first")
    monkeypatch.setenv("ZOOPARITY_TLS_CERT", str(files.client_cert))
    monkeypatch.setenv("ZOOPARITY_TLS_KEY", str(files.client_key))
    assert models(mutual_tls)


def test_bad_credentials_are_named_and_not_shown(tls_and_token, files):
    for access, words in (
        ({"token": "secret\nsecret"}, "one line"),
        ({"token_file": "absent"}, "absent: cannot read it"),
        ({"tls_ca": files.tokens}, "holds no certificate"),
        ({"tls_cert": files.client_cert}, "go together"),
        ({"tls_cert": files.client_cert, "tls_key": files.ca}, "holds no private key"),
    ):
        with pytest.raises(zooparity.BadRequestError, match=words) as raised:
            zooparity.Client(tls_and_token, **access)
        assert "secret" not in str(raised.value)
