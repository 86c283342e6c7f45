"""The extension through which the reference gets each docstring."""

from griffe import Extension

from examples import with_programs


class Programs(Extension):
    """Show examples as code."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = with_programs(obj.docstring.value)
