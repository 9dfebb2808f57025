"""The results of checks that a speech reports, as in "I looked into Bob last night, and he came back Mafia"."""

import re
from collections.abc import Iterator

from mafia_workflow.players.names import name_pattern, names_in
from mafia_workflow.rules.claims import Claim, Says

# Words for a check.
_WHEN = (
    r"(?:last night|tonight|overnight|earlier|yesterday|first|then|next|again|too|myself"
    r"|(?:(?:on|during|in|from|for) )?(?:the (?:\w+ )?night(?: before)?|night \w+|n\d))"
)
_LOOKED = (
    r"checked(?: up on| on| out| into)?|investigated|inspected|scanned|divined|examined|verified|probed|scried|vetted"
    r"|screened|tested|looked (?:into|up)|peeked(?: at)?|(?:chose|decided) to (?:check|investigate|inspect)"
    r"|(?:ran|did|made|performed|conducted|used|spent) (?:an?|my) (?:\w+ ){0,2}"
    r"(?:check|investigation|ability|abilities|power|powers|vision|scan) (?:on|into|of|to (?:check|investigate))"
)
_ADVERBS = rf"(?:,? (?:have|had|also|just|already|actually|personally|secretly|privately|{_WHEN}),?)*"
_I = r"\bI(?:['’]ve)?(?:\s?(?:am|['’]m) the \w+,? (?:and|who))?"
_I_CHECKED = (
    rf"(?:{_I}{_ADVERBS} |(?<![^.!\n])\s?(?:{_WHEN}[,:]? )?)(?:{_LOOKED})(?: player| both)?\s"
    r"|\b(?:after|having|upon) (?:check|investigat|inspect)(?:ing|ed) (?=[^.!?]*, I\b)"
    r"|(?:我|(?<![^，。,.！!]))(?:昨[晚天夜]|第.[晚夜天]|今[晚天])?(?:晚上)?我?(?:查验|调查|检查|查看|查|验)(?:了|过|的是?)?"
)
_MY_CHECK = (
    r"\b(?:my|last night['’]s) (?:[\w'’]+ ){0,3}?"
    r"(?:(?:check|investigation|inspection|divination|vision|scan|finding)s?(?: results?)?|results?)"
    rf"(?: {_WHEN})?"
)
_SHOWED = (
    r"(?:(?:has|have|just|clearly) )*(?:show(?:s|ed|n)?|reveal(?:s|ed)?|confirm(?:s|ed)?|prove[sdn]?|found|says?|said"
    r"|indicate[sd]?|(?:tells?|told) me|identified|exposed|flagged|came back|is|was|are|were)(?: (?:to )?me)?(?: that)?"
)
_LEARNT = r"(?:found(?: out)?|discovered|learn(?:ed|t)|confirmed|saw|was told)"
_GOING_BY = r"(?:according to|based on|going by|per)"
_HOLD = r"(?:know|believe|have (?:\w+ )?(?:proof|evidence))"
_BORE_OUT = r"(?:show|prove|confirm)(?:s|d|ed)(?: it| that| this)?(?=\s*(?:$|[.!]))"

# Words for a verdict.
_EVIL = (
    r"mafia|mafios[oi]|(?:were)?wol(?:f|ves)|guilty|evil|scum|killers?|murderer|red|dirty|bad guy"
    r"|黑手党|狼人?|查杀|坏人|杀手"
)
_GOOD = (
    r"innocent|town(?:ies?|sperson|speople|sfolk)?|villagers?|civilians?|citizens?|humans?|good(?: guys?)?|clean"
    r"|clear(?:ed)?|green|safe|on our side|one of us|witch|hunter|doctor|好人|金水|[村平]民|女巫|猎人|医生|清白的?"
)
_SURELY = r"(?:definitely|indeed|actually|really|certainly|in fact|confirmed(?: as| to be)?|100%|both|all|also|just)"
_BELONGING = (
    r"(?:an?|the|our|one of|part of|member of|in|with|on|aligned with|regular|plain|ordinary|simple|fellow"
    r"|innocent(?= (?:vill|town|civ|cit)))"
)
# A verdict ends its clause: "is a werewolf only in Carl's dreams" is none.
_VERDICT = (
    rf"(?P<no>n['’]t |isn['’]t |aren['’]t |wasn['’]t |not |no |neither (?:of them |one )?(?:is|was|are) |都?不)?"
    rf"都?是?(?:我的|一?[个张匹名])?\s?(?:{_BELONGING} )*(?<!it is )(?<!it['’]s )"
    rf"(?:(?P<evil>{_EVIL})|{_GOOD})(?:[ -](?:members?|aligned|side|team|players?))?"
    r"(?=\s*(?:$|[.!,;:()。！，；（—–\n-])"
    rf"|\s(?:and|so|but|because|as well|for sure|after all|according|based|per|when|which|{_WHEN})\b)"
)
_CAME_BACK = r"came back|checked out|tested"
_IS = (
    rf"(?:,? {_WHEN},?)?(?:\s?(?:(?:is|was|are|were|['’]s|['’]re)|{_CAME_BACK}|(?:came|turned|showed) up|turned out"
    rf"|has been (?:confirmed|revealed)|[:：=–—]|- )(?:,? (?:{_SURELY}|as|to be),?)*\s?|(?=都?不?是|查杀|金水))"
)
_FILLER = (
    rf"{_WHEN}|{_SURELY}|and|but|I|can|now|confirm(?:ed|s)?|{_LEARNT}|show(?:s|ed)|revealed|got|(?:the|my) results?"
    r"|(?:confirm|reveal|show|prov|find|discover|learn)ing"
    r"|believe|result|the (?:answer|verdict|check)|that|they|he|she|him|her|them|who|it|is|are|was|were|to be|as"
    rf"|{_CAME_BACK}|c[ao]mes? (?:up|out)|turn(?:ed|s) (?:out|up)|unfortunately|sadly|luckily|thankfully|sure enough"
)
# What may stand between a checked name and its verdict. It crosses a full stop only toward a pronoun or a result.
_LINK = (
    r"(?:[\s:：,，;(=>→\-–—…]|\.\.\.|(?<=result)\?|[.。!](?=\s?(?:they|he|she|both|neither|(?:the )?result|他|她|结果))"
    rf"|\b(?:{_FILLER})\b|['’](?:s|re)|[他她]们?|结果|发现|显示|确认){{0,30}}"
)
# What may stand before a name that is the subject of a verdict. In "whoever defends Bob is Mafia", Bob is not.
_AS_SUBJECT = rf"(?:(?<![a-z] )|\b(?:{_FILLER}|so|because|know|sure|certain|you|player|proof|evidence) )"
_SEVERAL = re.compile(r"\b(?:are|were|both|all|they|them|neither|came|checked out)|['’]re|[:：都们]", re.IGNORECASE)

# A sentence that supposes, doubts, or reports what somebody else said, claims nothing from there on.
_SUPPOSED = re.compile(
    r"\b(if|unless|suppose|imagine|pretend\w*|assum\w+|says?|said|saying|claims?|claimed|claiming|insist\w*|thinks?"
    r"|believe|doubt|maybe|perhaps|whether|wish|hope|guess|had I|told (?:us|you|everyone)|lied? that)\b"
    r"|\b(n?either|n?one of)\b|或|要么"
    r"|如果|假如|假设|就算|即使|要是|说|觉得|认为|怀疑",
    re.IGNORECASE,
)
# These have one of those words, and only add weight to what follows.
_EMPHASIS = re.compile(r"believe me|\bI(?: (?:must|can|will|have to|want to)|['’]ll) say|(?:as|like) I said", re.I)
# "The result is clear: ..." introduces a verdict, and gives none.
_PLAIN_RESULT = re.compile(
    r"\b(results?|answer|verdict|it) (?:is|was|are|were) (?:\w+ )?(?:clear|good|conclusive)(?=\s*[:,;.—–-]\s*\w)", re.I
)
_DOUBTED = re.compile(
    r"n['’]t\b|\b(?:not|no|never|cannot|suspect|bet|feel|seems?|probably|likely|would|means?)\b", re.I
)
_SENTENCE_END = re.compile(r"[.!?。！？]")
_PRONOUN = re.compile(
    rf"\b(?:he|she)\b|(?:(?<=ed )|(?<=into )|(?<=on )|(?<=vote )|(?<=for )|(?<=suspect )|(?<=trust ))"
    rf"(?:him|her|them)\b(?= (?:and|out|{_WHEN})\b|\W*$|[^\w ])",
    re.IGNORECASE,
)
_LOOK_BACK = 200


def is_supposed(lead: str) -> bool:
    """Whether the start of a sentence keeps the rest from being the speaker's own claim."""
    return bool(_SUPPOSED.search(_EMPHASIS.sub("", lead)))


def check_reports(text: str, players: tuple[str, ...], investigates: bool) -> list[Claim]:
    """The results of checks that a speech reports, in order.

    A bare "Bob is Mafia" counts if the speaker `investigates`, or says that they checked Bob.
    """
    text = _PLAIN_RESULT.sub(r"\1", text)
    one = rf"{name_pattern(players)}(?: {_WHEN})?"
    names = rf"(?P<names>{one}(?:(?:(?:, {one})+,?)? (?:and|&) {one}|(?:[和、]{one})+)?)"
    checked = rf"(?:{_I_CHECKED}|{_MY_CHECK} (?:of|on|into|for|was on) ){names}"
    stated = rf"{_AS_SUBJECT}{names}{_IS}{_VERDICT}"
    outright = [
        rf"{checked}{_LINK}(?:(?P=names){_LINK})?{_VERDICT}",
        rf"{_MY_CHECK}(?: {_SHOWED}[:,]?|[:,]) {names}(?:{_IS}| (?:as|to be) ){_VERDICT}",
        rf"\b(?:{_GOING_BY}|from|thanks to) {_MY_CHECK},? (?:I {_HOLD}(?: that)? )?{names}{_IS}{_VERDICT}",
        rf"{stated}(?:,? {_GOING_BY} {_MY_CHECK}|(?:,? as|[.!]) (?:{_MY_CHECK} {_BORE_OUT}|I {_LEARNT} {_WHEN}))",
        rf"\bI (?:stand (?:by|behind)|trust(?: what)?) {_MY_CHECK}(?: found)?[.:;,] {names}{_IS}{_VERDICT}",
        rf"(?:{_WHEN},? I {_LEARNT}|\bI {_LEARNT} {_WHEN})(?: that)? {names}(?:{_IS}| (?:as|to be) ){_VERDICT}",
        rf"{_I}{_ADVERBS} (?:found out|discovered|learn(?:ed|t))(?: that)? {names}{_IS}{_VERDICT}",
        rf"{_AS_SUBJECT}{names} came back(?: as)? {_VERDICT}",
        rf"(?:{_MY_CHECK}(?: has)?|{_I}{_ADVERBS}(?: checked and)?) cleared {names}(?!['’]s)",
        rf"\bI (?:got|have) an? (?:(?P<evil>{_EVIL})|{_GOOD})(?: check| result)? on {names}",
    ]
    if investigates:
        outright += [stated, rf"(?P<evil>查杀)了?{names}", rf"给{names}发?(?:(?P<evil>查杀)|金水)"]
        outright.append(rf"\bI(?:['’]ve| have)? (?:{_LEARNT}|identified) {names} (?:as|to be) {_VERDICT}")
    reports = [report for pattern in outright for report in _found(pattern, text, players)]
    looks = _found(rf"{checked}(?!['’]s| is\b| was\b)", text, players, of_verdicts=False)
    looked_at = {claim.target for _, claim in looks}
    reports += [(place, claim) for place, claim in _found(stated, text, players) if claim.target in looked_at]
    return [claim for _, claim in sorted(reports, key=lambda report: report[0])]


def _found(pattern: str, text: str, players: tuple[str, ...], of_verdicts: bool = True) -> Iterator[tuple[int, Claim]]:
    for match in re.finditer(pattern, text, re.IGNORECASE):
        is_evil, is_denied = (bool(match.groupdict().get(part)) for part in ("evil", "no"))
        named = names_in(match["names"], players)
        lead = _SENTENCE_END.split(text[max(0, match.start() - _LOOK_BACK) : match.start()])[-1]
        own_clause = re.split(r"[,;:，；—]|\b(?:but|because|and)\b", lead)[-1]
        if is_supposed(lead) or _DOUBTED.search(own_clause) or _is_anothers(match, players):
            continue
        # "Not the Witch" says nothing about the side.
        if is_denied and not is_evil:
            continue
        # In "I checked Bob and Carl is Mafia", the two names are no list.
        after_names = text[match.end("names") : match.end()]
        if len(named) > 1 and of_verdicts and after_names and not _SEVERAL.search(after_names):
            named = named[-1:] if re.match(rf"{_AS_SUBJECT}{name_pattern(players)}", match[0], re.IGNORECASE) else []
        says = Says.GUILTY if is_evil and not is_denied else Says.CLEAR
        yield from ((match.start("names"), Claim(says, name)) for name in named)


def _is_anothers(match: re.Match[str], players: tuple[str, ...]) -> bool:
    """Whether a verdict is put in another's mouth: "Emily confirmed Bob is Town", or "..., according to Emily"."""
    somebody = rf"(?:{name_pattern(players)}|\b(?:s?he|they|you|everyone|someone)\b)"
    lead = match.string[: match.start("names")][-_LOOK_BACK:]
    clause = re.split(r"[.!?,;:—]|\b(?:but|because|and|so)\b", lead)[-1]
    rest = match.string[match.end() :][:_LOOK_BACK]
    is_subject = re.match(rf"\s*{somebody}(?:['’]s)? (?!know\b|see\b|should know\b)[a-z]", clause, re.IGNORECASE)
    is_source = re.match(
        rf",? (?:(?:according to|per|says) {somebody}|{somebody} (?:says|said|claims)\W*$)", rest, re.I
    )
    return bool(is_subject or is_source)


def with_names_for_pronouns(text: str, players: tuple[str, ...]) -> str:
    """Put a player's name for "he", "her" or "you", where only that player has just been named or addressed."""
    name = name_pattern(players)
    spoken_to = rf"(?:^|(?<=[.!?]))\s*(?:(?:So|And|Now),? )?{name}(?:,| and I\b)|(?i:\b(?:ask|tell|says|said)) {name}"

    def addressed(sentence: re.Match[str]) -> str:
        called = re.match(rf"\s*({name}),", sentence[0]) or re.search(rf", ({name})\s*(?:$|,)", sentence[0])
        if not called or len(names_in(sentence[0], players)) > 1:
            return sentence[0]
        words = re.sub(r"(?i)\byou(?: are|['’]re)\b", f"{called[1]} is", sentence[0])
        return re.sub(r"(?<=ed )you\b|(?<=into )you\b|\byou(?= came back)", called[1], words)

    def named(pronoun: re.Match[str]) -> str:
        sentences = _SENTENCE_END.split(re.sub(spoken_to, "", text[: pronoun.start()][-_LOOK_BACK:]))
        nearby = names_in(sentences[-1], players) or names_in(" ".join(sentences[-2:]), players)
        is_about_another = re.search(r"\b(?:someone|somebody|whoever|anyone)\b", " ".join(sentences[-2:]), re.I)
        return nearby[0] if len(nearby) == 1 and not is_about_another else pronoun[0]

    text = re.sub(r"[^.!?\n]+", addressed, text)
    return _PRONOUN.sub(named, text)
