"""The manual as a site. `make docs` builds it, and fails on any warning."""

import importlib
import sys
from pathlib import Path

from sphinx.ext.autodoc.mock import mock

from fastframes import __version__

project = "fastframes"
author = copyright = "the fastframes developers"
release = __version__

sys.path.append(str(Path(__file__).parent))  # For tables.py.
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_copybutton",
    "tables",
]
myst_heading_anchors = 3

html_theme = "furo"
html_title = f"fastframes {release}"
html_static_path = ["style.css"]
html_css_files = ["style.css"]
html_show_sourcelink = html_copy_source = False
copybutton_exclude = ".linenos, .gp, .go"  # Prompts and output are not copied.

default_role = "code"  # Docstrings mark code as Markdown does, with single backticks.
autodoc_default_options = {"members": True}
autodoc_member_order = "groupwise"
autodoc_typehints = "none"  # The docstrings say in words what each argument takes.
autodoc_preserve_defaults = True
napoleon_use_ivar = True
napoleon_attr_annotations = False
toc_object_entries_show_parents = "hide"

# LeRobot needs another Python, and a stand-in is enough to show a docstring.
autodoc_mock_imports = ["lerobot"]
with mock(autodoc_mock_imports):
    importlib.import_module("lerobot").__version__ = "0.6.1"
    importlib.import_module("fastframes.compat.lerobot")
