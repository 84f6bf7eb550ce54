"""Text as `bin2c`, `xxd`, `od` and their like embed it in a program."""

import re

_FORMS = (b"0x%02x", b"0x%02X", b"%d", b"'%c'", rb"\x%02x", rb"\x%02X", rb"\%03o")
_BETWEEN = rb'[\s,"]*+'


def encodings_of(text: bytes) -> list[re.Pattern[bytes]]:
    """One pattern for each form, since one that starts with a literal is searched for many times faster."""
    return [re.compile(_BETWEEN.join(re.escape(form % each) for each in text)) for form in _FORMS]
