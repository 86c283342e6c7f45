"""The extension through which the reference gets each docstring."""

import re

from griffe import Extension

from examples import with_programs

STARRED = re.compile(r"(?<=\b[tu])\*(?!\w)")  # the paper's t* and u*, which are not emphasis


class Programs(Extension):
    """Show examples as code, and the paper's stars as stars."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = with_programs(STARRED.sub("&#42;", obj.docstring.value))
