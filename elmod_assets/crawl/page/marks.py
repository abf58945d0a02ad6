"""What HTML's tags, ARIA's roles and a few conventional class names say of an element, as bit flags."""

from elmod_assets.crawl.page.scanning import vocabulary

# An element's part in the text's structure.
TEXT, BLOCK, VOID, SKIPPED, BREAK, IMAGE, PARAGRAPH, HEADING, TITLE = (1 << bit for bit in range(9))
LIST, NUMBERED, LETTERED, REVERSED, ITEM, QUOTE, PRE, CODE, KEEPS_LINES = (1 << bit for bit in range(9, 18))
TABLE, ROW, CELL, HEADER_CELL, PRESENTATION, INLINE = (1 << bit for bit in range(18, 24))
SUPERSCRIPT, SUBSCRIPT, CENTS, LINE_NUMBER, FORMULA = (1 << bit for bit in range(24, 29))
# Who gets to see it.
HIDDEN, ONLY_SEEN, ONLY_SPOKEN = (1 << bit for bit in range(29, 32))
# What only the model looks at.
LINK, LINK_INTO_PAGE, BOLD, ITALIC, SMALL, CONTROL, TIME, HAS_CLASS = (1 << bit for bit in range(32, 40))
NAVIGATION, ASIDE, HEADER, FOOTER, MAIN, ARTICLE, FORM, FIGURE = (1 << bit for bit in range(40, 48))
CAPTION, DIALOG, NOSCRIPT, DEFINITION = (1 << bit for bit in range(48, 52))
# How it is written out.
ROMAN, CAPITALS, REVISED, KEEPS_SPACES = (1 << bit for bit in range(52, 56))

OF_TAGS = vocabulary(
    {
        BLOCK: "address article aside blockquote body caption center dd details dialog dir div dl dt "
        "fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li listing main "
        "menu nav ol p pre section summary table tbody td tfoot th thead tr ul",
        VOID: "area base basefont bgsound br col embed frame hr img input keygen link meta param source "
        "track wbr",
        SKIPPED: "audio canvas datalist iframe noembed noframes object rp rt script select style svg "
        "template textarea title video",
        BREAK: "br",
        IMAGE: "img svg video iframe",
        PARAGRAPH: "p",
        HEADING: "h1 h2 h3 h4 h5 h6",
        TITLE: "h1",
        LIST: "ul ol menu dir",
        NUMBERED: "ol",
        ITEM: "li",
        QUOTE: "blockquote",
        PRE: "pre listing",
        CODE: "code kbd samp tt pre",
        TABLE: "table",
        ROW: "tr",
        CELL: "td th",
        HEADER_CELL: "th",
        SUPERSCRIPT: "sup",
        SUBSCRIPT: "sub",
        FORMULA: "x-formula",
        BOLD: "b strong",
        ITALIC: "i em cite",
        SMALL | CENTS: "small",
        REVISED: "del ins s strike",
        CONTROL: "button label input select textarea",
        TIME: "time",
        NAVIGATION: "nav",
        ASIDE: "aside",
        HEADER: "header",
        FOOTER: "footer",
        MAIN: "main",
        ARTICLE: "article",
        FORM: "form",
        FIGURE: "figure",
        CAPTION: "figcaption",
        DIALOG: "dialog",
        NOSCRIPT: "noscript",
        DEFINITION: "dl details",
    }
)
OF_ROLES = vocabulary(
    {
        NAVIGATION: "navigation menu menubar",
        ASIDE: "complementary",
        HEADER: "banner",
        FOOTER: "contentinfo",
        MAIN: "main",
        ARTICLE: "article",
        DIALOG: "dialog alertdialog",
        CONTROL: "button tab",
        PRESENTATION: "presentation none",
        HIDDEN: "tooltip",
        BLOCK | HEADING: "heading",
        BLOCK | TABLE: "table",
        BLOCK | ROW: "row",
        BLOCK | CELL: "cell",
        BLOCK | CELL | HEADER_CELL: "columnheader rowheader",
    }
)
# These stand in for the style sheet, which we don't have.
OF_CLASSES = vocabulary(
    {
        ONLY_SPOKEN: "sr-only visually-hidden visuallyhidden screen-reader-text screenreader-only offscreen "
        "show-for-sr element-invisible",
        # An icon font draws the element's word as a picture, and a permalink shows only under the pointer.
        SKIPPED: "material-icons material-icons-outlined material-symbols-outlined material-symbols-rounded "
        "headerlink mw-editsection",
        LINE_NUMBER: "lineno linenos linenumber line-number line-num ln lnt gutter hljs-ln-numbers",
        SUPERSCRIPT: "sup superscript",
        SUBSCRIPT: "subscript",
        PRE: "syntaxhighlighter",
    }
)
OF_CLASS_WORDS = vocabulary({CENTS: "cent cents decimal decimals fraction"})
# Declarations without their spaces.
OF_STYLES = vocabulary(
    {
        HIDDEN: "display:none visibility:hidden",
        SUPERSCRIPT: "vertical-align:super",
        SUBSCRIPT: "vertical-align:sub",
        INLINE: "display:inline",
        KEEPS_SPACES: "white-space:pre",
        KEEPS_LINES: "white-space:pre white-space:pre-wrap white-space:pre-line",
    }
)
