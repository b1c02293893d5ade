"""Sphinx's configuration. scripts/build_site.py assembles the sources."""

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml

project = html_title = "refgame"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["figures/table1.md", "figures/results.md"]  # tables, which pages link to as files
html_theme = "furo"
html_static_path, html_css_files = ["static"], ["site.css"]
html_show_copyright = html_copy_source = False
html_math_renderer = "mathml"
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"
nb_render_markdown_format = "myst"
default_role = "literal"
highlight_language = "text"
autodoc_member_order = "bysource"
autodoc_typehints = "none"


def render_math(translator, node):
    """Write the equation `node` as MathML, which a browser draws without scripts or a network."""
    is_block = isinstance(node, nodes.math_block)
    markup = tex2mathml(node.astext(), as_block=is_block)
    translator.body.append(f'<div class="equation">{markup}</div>' if is_block else markup)
    raise nodes.SkipNode


def setup(app):
    app.add_html_math_renderer("mathml", (render_math, None), (render_math, None))
