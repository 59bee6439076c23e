title: Coat or scenery?
author: The jaguar-utils contributors
copyright: "2026"
only_build_toc_files: true
bibtex_bibfiles: [references.bib]

execute:
  execute_notebooks: "off"  # jaguar_utils.book executes them, because it also sees changed photos and code
  stderr_output: remove  # progress bars

html:
  extra_footer: An independent companion to arXiv:2604.09690. It is not the authors' code.

parse:
  myst_enable_extensions: [colon_fence, deflist]  # no dollar maths, which would fetch MathJax from the network

sphinx:
  extra_extensions: [jaguar_utils.book, sphinx.ext.autodoc]
  config:
    jaguar_study: demo  # a study's name, or a YAML file beside this one; JAGUAR_STUDY overrides it
    bibtex_reference_style: author_year
    myst_heading_anchors: 3
    default_role: code  # for the docstrings in the API reference
    autodoc_typehints: none
    napoleon_use_param: false  # parameters that share a description stay together
    add_module_names: false
    html_theme_options:
      navbar_persistent: []  # the sidebar has the search box
