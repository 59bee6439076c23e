title: Coat or scenery?
author: The jaguar-utils contributors
copyright: "2026"
only_build_toc_files: true
bibtex_bibfiles: [references.bib]

execute:
  execute_notebooks: "off"  # jaguar_utils.book executes them, because it also sees changed photos and code
  stderr_output: remove  # progress bars

html:
  extra_footer: An independent companion to <a href="https://arxiv.org/abs/2604.09690">arXiv:2604.09690</a>. It is not the authors' code.

parse:
  myst_enable_extensions: [colon_fence, deflist, dollarmath]

sphinx:
  extra_extensions: [jaguar_utils.book, sphinx.ext.autodoc]
  config:
    jaguar_study: demo  # a study's name, or a YAML file beside this one; JAGUAR_STUDY overrides it
    bibtex_reference_style: author_year
    bibtex_default_style: author_year  # this and the next come from jaguar_utils.book
    html_math_renderer: mathml
    myst_dmath_allow_digits: false  # so that $5 and $10 stay prices
    myst_heading_anchors: 3
    default_role: code  # for the docstrings in the API reference
    autodoc_typehints: none
    napoleon_use_param: false  # parameters that share a description stay together
    napoleon_use_rtype: false  # what stands before a colon is not a type
    add_module_names: false
    html_context: {default_mode: auto}  # light or dark, as the reader's system is
    html_theme_options:
      navbar_persistent: []  # the sidebar has the search box
