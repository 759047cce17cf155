"""Marks for tests that suit only some builds."""

import pytest

from harness.daemon import TENSORD

plain_build_only = pytest.mark.skipif(
    any(name in TENSORD.read_bytes() for name in (b"__asan_init", b"__tsan_init")),
    reason="a sanitizer changes what the process holds",
)
