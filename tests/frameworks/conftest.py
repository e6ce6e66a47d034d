import pytest

from stepwell.testing import ScriptedModel


@pytest.fixture(autouse=True, scope="module")
def _no_call_escapes():
    """Point the frameworks' own OpenAI clients at a server that expects no request."""
    with ScriptedModel() as provider, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_BASE_URL", provider.url)
        patch.setenv("LANGSMITH_TRACING", "false")
        yield
        provider.verify()
