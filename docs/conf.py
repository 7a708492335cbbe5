"""Build the site from the repository's Markdown, whose relative links then work in both."""

import shutil
from pathlib import Path

from docutils import nodes
from latex2mathml.converter import convert

from cohortlens import __version__

SIDEBAR = {
    "Guides": "tutorial guides/conversion guides/biomarker guides/records guides/another-site "
    "guides/explain",
    "Reference": "data cohorts report files sites sharing clusters commands python api",
    "Methods": "methods methods/models methods/scores methods/values methods/removal "
    "methods/times methods/explanations methods/markers papers benchmarks",
    "Project": "architecture ../CONTRIBUTING ../CHANGELOG",
}

project = "cohortlens"
release = __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["*.md", "docs/**.md"]
exclude_patterns = [".*", "benchmarks", "src", "tests"]

myst_enable_extensions = ["dollarmath"]
myst_fence_as_directive = ["math"]
myst_heading_anchors = 3

default_role = "literal"
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "inherited-members": "ndarray, BaseException"}
napoleon_use_ivar = True
strip_signature_backslash = True  # or else `from_` loses its underscore
napoleon_attr_annotations = False

html_theme = "furo"
html_title = f"cohortlens {release}"
html_copy_source = html_show_copyright = html_use_index = False
html_show_search_summary = False  # a browser refuses to fetch them from a folder
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_math_renderer = "mathml"  # browsers draw it themselves, with no script or font to fetch


def add_sidebar(app, name, source):
    if name == root_doc:
        for caption, pages in SIDEBAR.items():
            entries = "".join(f"docs/{page}\n" for page in pages.split())
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}```\n"


def write_formula(writer, node):
    display = "block" if isinstance(node, nodes.math_block) else "inline"
    writer.body.append(convert(node.astext(), display=display))
    raise nodes.SkipNode


def skip_foreign(app, what, name, member, skip, options):
    """Leave out what the estimators inherit from scikit-learn, and their routing of metadata."""
    module = getattr(member, "__module__", None) or ""
    return True if module.startswith("sklearn") or name.endswith("_request") else None


def add_index(app, error):
    if error is None:
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.add_html_math_renderer("mathml", (write_formula, None), (write_formula, None))
    app.connect("source-read", add_sidebar)
    app.connect("autodoc-skip-member", skip_foreign)
    app.connect("build-finished", add_index)
