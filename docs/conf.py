"""Builds the Markdown pages and the docstrings into a site: `make docs`.

The pages hold no markup of Sphinx's, so that they read as well in the repository. The
functions below add what the site needs.
"""

import importlib
import pkgutil
import re
import shutil
from pathlib import Path

from docutils import nodes
from sphinx import addnodes

import skspw

project, release = "skspw", skspw.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]

html_theme = "furo"
html_title = f"{project} {release}"
html_static_path, html_css_files = ["_static"], ["site.css"]
html_show_copyright = html_copy_source = False

myst_heading_anchors = 4  # Links to headings then work as they do in the repository.
smartquotes = False  # A quoted option must survive being copied.
default_role = "literal"

autodoc_typehints = "none"  # The docstrings give the types, with shapes.
autodoc_default_options = {
    "members": True,
    # The methods of these bases are scikit-learn's and torch's to document.
    "inherited-members": (
        "BaseEstimator, ClassifierMixin, TransformerMixin, _SetOutputMixin, "
        "_MetadataRequester, Module"
    ),
    "exclude-members": (
        "set_fit_request, set_partial_fit_request, set_score_request, "
        "coef_, intercept_, classes_"  # The classes' docstrings have these.
    ),
}
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

DOCS = Path(__file__).parent
SUBMODULES = [
    f"skspw.{found.name}"
    for found in pkgutil.iter_modules(skspw.__path__)
    if not found.name.startswith("_")
]
PUBLIC = {
    name: f"{module}.{name}"
    for module in ["skspw", *SUBMODULES]
    for name in importlib.import_module(module).__all__
}


def write_the_reference(app):
    """A page for each public name of `skspw`, and one for each other module."""
    pages = {module: f".. automodule:: {module}" for module in SUBMODULES}
    for name in skspw.__all__:
        kind = "class" if isinstance(getattr(skspw, name), type) else "function"
        pages[name] = f".. auto{kind}:: skspw.{name}"
    folder = DOCS / "reference"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for title, directive in pages.items():
        text = f"{title}\n{'=' * len(title)}\n\n{directive}\n"
        (folder / f"{title}.rst").write_text(text)


def make_the_readme_the_front_page(app, page, source):
    if page == "index":
        readme = (DOCS.parent / "README.md").read_text(encoding="utf-8")
        source[0] = re.sub(r"\]\((?!http|#)", "](../", readme) + "\n" + source[0]
    source[0] = source[0].replace("](../README.md", "](index.md")


def link_public_names(app, doctree):
    """A public name leads to the reference, also where it led to its source file."""
    for code in list(doctree.findall(nodes.literal)):
        name, around = code.astext(), code.parent.parent
        old = around if isinstance(around, addnodes.download_reference) else code
        if name in PUBLIC and isinstance(old.parent, nodes.paragraph):
            link = addnodes.pending_xref(
                refdomain="py", reftype="obj", reftarget=PUBLIC[name], refwarn=True
            )
            old.replace_self(link)
            link += code


def setup(app):
    app.connect("builder-inited", write_the_reference)
    app.connect("source-read", make_the_readme_the_front_page)
    # Before Sphinx collects the files that are linked to.
    app.connect("doctree-read", link_public_names, priority=400)
