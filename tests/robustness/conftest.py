from tests.execution.conftest import conv, hungry  # noqa: F401
