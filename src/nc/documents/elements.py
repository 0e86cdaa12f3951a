"""What HTML's elements are to a sentence, wherever they occur: in a page, Markdown or a line."""

from collections.abc import Mapping, Sequence

from nc.text.segment import Piece, Role, Tag

# These part sentences. Any other element follows its words.
_BLOCKS = """address article aside audio base blockquote body br button canvas caption center col
    colgroup datalist dd details dialog dir div dl dt embed fieldset figcaption figure footer form
    frame frameset h1 h2 h3 h4 h5 h6 head header hgroup hr html iframe label legend li link main map
    menu meta nav noframes noscript object ol optgroup option output p pre rp rt script search
    section select source style summary table tbody td template textarea tfoot th thead title tr
    track ul video"""
BLOCKS = frozenset(_BLOCKS.split())
_VOID = "area base br col embed frame hr img input link meta param source track wbr"
VOID = frozenset(_VOID.split())
_INLINE = "a abbr b big cite code del em font g i ins mark q s small span strong sub sup u"
NAMES = BLOCKS | VOID | set(_INLINE.split())
_CODE = {"code", "kbd", "samp", "tt", "var", "math", "svg", "pre", "script", "style", "textarea"}


def role_of(name: str, is_closing: bool, is_empty: bool) -> Role:
    if name in BLOCKS:
        return "break"
    return "closing" if is_closing else "alone" if is_empty or name in VOID else "opening"


def is_untranslated(name: str, attributes: Mapping[str, str | None]) -> bool:
    """Whether the element's content is code, or is marked as not to be translated."""
    is_marked = (attributes.get("translate") or "").lower() == "no"
    is_marked |= "notranslate" in (attributes.get("class") or "").split()
    return name in _CODE or is_marked or (is_picture(name, attributes) and name != "img")


def is_picture(name: str, attributes: Mapping[str, str | None]) -> bool:
    """An icon's font draws the word in its element."""
    kinds = attributes.get("class") or ""
    return name in ("svg", "img") or "material-icons" in kinds or "material-symbols" in kinds


def parted(pieces: Sequence[Piece]) -> list[Piece]:
    """With a break between elements that are laid out apart, as the links of a menu are."""
    found: list[Piece] = []
    closed: Tag | None = None  # the latest tag, if it is a closing with no words after it
    text = ""
    for piece, following in zip(pieces, [*pieces[1:], ""], strict=False):
        if isinstance(piece, Tag) and piece.role == "opening" and closed:
            is_glued = text[-1:].islower() and str(following)[:1].isupper()
            found += [Tag("", "break")] * (is_glued or closed.name == piece.name == "a")
        if isinstance(piece, Tag):
            closed = piece if piece.role == "closing" else None
        elif isinstance(piece, str) and piece:
            text, closed = piece, None if piece.strip(" |·•/-–\xa0") else closed
        found.append(piece)
    return found
