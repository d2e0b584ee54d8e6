import shutil
import tempfile
from pathlib import Path

import pytest

from tests.deployment.lab_host import Stack, copy_deployment
from tests.support.bench import QUICK_PROBE

# A timer's run in the middle of a test would change what that test sees.
SETTINGS = """
score_minutes = 500000
retrain_cron = "0 2 29 2 *"
tidy_cron = "0 3 29 2 *"
backup_cron = "0 4 29 2 *"
crash_after_seconds = 40
"""


@pytest.fixture
def host(tmp_path):
    """The deployment's files, with nothing written or started."""
    return copy_deployment(tmp_path)


@pytest.fixture(scope="package")
def stack():
    # Not in pytest's folder, which the servers' user cannot enter when root runs the tests.
    root = Path(tempfile.mkdtemp(prefix="petri-test-"))
    root.chmod(0o711)
    stack = Stack(root)
    (root / "config" / "petri.toml").write_text(SETTINGS + QUICK_PROBE)
    try:
        stack.start()
        yield stack
    finally:
        stack.stop()
        stack.chat.shutdown()
        stack.chat.server_close()
        shutil.rmtree(root)
