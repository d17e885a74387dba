from tests.cli.conftest import flymem  # noqa: F401
from tests.memory.conftest import *  # noqa: F403
