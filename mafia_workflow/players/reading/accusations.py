"""The players whom a speech accuses, as in "I think it's Carl", "Carl is lying" or "Vote Carl".

Each sentence is first put in a plain form: lower case, no contractions, and `@2` for the third player. A few frames
of grammar are then matched against it. What stands around a match says whether it is the speaker's own view.
"""

import re
from collections.abc import Iterator

from mafia_workflow.players.names import name_pattern, player_named

_CONTRACTIONS = {
    r"\b(?:can't|cannot|cant)\b": "can not",
    r"\bwon't\b": "will not",
    r"n't\b|(?<=\bdo)nt\b|(?<=\bis)nt\b": " not",
    r"\blet'?s\b": "let us",
    r"\b(it|that|there|he|she|who|something)'s\b|\b(it)s\b": r"\1\2 is",
    r"\bi'?m\b": "i am",
    r"'re\b": " are",
    r"'ve\b": " have",
    r"'ll\b": " will",
    r"'d\b": " would",
    r"\bgonna\b": "going to",
    r"\bgotta\b": "got to",
}

# Words.
_NAMES = r"(?P<names>@\d+(?:(?:(?:, @\d+){1,8},?)? (?:and|&) @\d+)?)(?!\d)"
_ADVERB = (
    r"[a-z]+(?<!hard)(?<!bare)(?<!scarce)(?<!unlike)(?<!false)(?<!wrong)(?<!unfair)(?<!supposed)(?<!alleged)ly"
    r"|very|so|too|quite|pretty|rather|super|most|more|still|also|just|now|indeed|all|both|even|again|already|almost"
    r"|somewhat|way|a bit|a little|kind of|kinda|sort of|in fact|for sure|of course|100%|today|therefore|hereby|here"
)
_AUXILIARY = r"is|are|was|were|has|have|had|will|would|can|could|might|may|must|should|did|does|wants?|knows?"
_RANK = r"prime|top|main|chief|biggest|best|strongest|first|final|only|number one|real|true|actual|obvious|clear"
_DETERMINER = (
    rf"an?|the|our|my|your|one of|part of|member of|in|with|work(?:s|ing) (?:with|for)|belongs to"
    rf"|{_RANK}|last|other|second|remaining"
    r"|hidden|secret|confirmed|big|dirty|total|(?:one|person|player) who is"
)
_VILLAIN = (
    r"mafia|mafios[oi]|mobster|(?:were)?wol(?:f|ves)|killers?|murderers?|culprits?|criminal|villain|traitors?"
    r"|impost[eo]rs?|liars?|fraud|scum|bad (?:guys?|one)|enemy|suspect|suspects(?=\W*$|,| and| because)"
    r"|guilty(?: one| party)?"
)
_SHADY = (
    r"suspicious(?:ly(?=\W*$|,| (?:today|all|and|since|quiet)))?|sus|suspect"
    r"|evil|shady|fishy|sketchy|shifty|dodgy|scummy|wolfy|untrustworthy|dishonest|deceptive"
    r"|deceitful|evasive|(?<=acting )(?:strange|weird|odd)(?:ly)?|fake|false|a lie"
)
_WANTED = (
    r"(?:one|person|player) (?:that |who )?(?:we (?:want|(?:need to|should) (?:vote(?: out| for)?|eliminate)"
    r"|are (?:after|looking for))|to (?:vote(?: out| for)?|eliminate|arrest)|did it|killed @\d+|(?:is )?lying)"
)
_GUILT = (
    rf"{_VILLAIN}|{_SHADY}|lying|lied|lies|bluffing|faking|pretending|deceiving us|misleading us|hiding something"
    r"|something to hide|up to (?:something|no good)|behind (?:this|it|the \w+)|to blame|did (?:it|this)"
    r"|responsible(?= for (?:the (?:kill|murder|death)|@\d+'s)|\W*$)|(?<=our )(?:man|guy|woman|target)"
    rf"|(?<=the )(?:one(?=\W*$)|{_WANTED})"
    r"|(?<!was )(?<!been )(?<!is )(?:killed|murdered) (?:@\d+|him|her)"
    r"|not (?:innocent|town|trustworthy|telling the truth|being honest|(?:to )?be trusted|who \S+ (?:says|claims))"
)
# "The Mafia's target" and "a wolf hunter" accuse nobody.
_NOT_A_MODIFIER = (
    rf"\b(?!'s|-| (?:(?:target|victim|kill|hunter|bait|pick|choice)s?|only|by|or not|{_AUXILIARY})\b| @| in @)"
    r"(?:(?<=guilty)|(?! of\b))"
)
_LINKING = (
    r"is|are|was|were|be|been|being|has|have|got|to|must|might|may|could|can|seem(?:s|ed|ing)?|look(?:s|ed|ing)?"
    r"|sound(?:s|ed|ing)?|feels?|smells?|appears?|act(?:s|ed|ing)?|behav(?:es|ing)|remains?|keeps?|like|as|sure"
    r"|(?:comes?|coming) (?:across|off)|strikes? me|stands? out|turn(?:s|ed) out|to me|(?:s?he|they) (?:is|are)"
)
_IS = rf"(?:'s)?(?:,? (?:{_LINKING}|{_ADVERB}|{_DETERMINER})){{0,9}},? "
_WILL = (
    r"am|are|will|would|shall|should|must|can|do|have|has|had better|needs?|ought|got|want|like|going|plan|intend|to"
    r"|choose|chosen|decided|inclined|ready|starting|beginning|say|suggest|propose|recommend|urge|move|ask|you|everyone"
    r"|we|that|be|leaning(?: towards?)?|please|go ahead and"
)
_OUST = (
    r"(?:vot(?:e|ing) (?:to |for )?)?(?:eliminat(?:e|ing)|lynch(?:ing)?|arrest(?:ing)?|remov(?:e|ing)|hang|execute"
    r"|exile|banish|eject|oust|expel|convict|kick(?: out)?|get(?:ting)? rid of|take out|throw out|lock up)"
    r"|vot(?:e|ing)(?: out| off| for| against|:)?|(?:cast|put|plac|chang|switch)\w* (?:my|our|your|a) votes? \w+"
)
_SUSPECT = (
    r"suspect(?:ing)?|accus(?:e|ing)|distrust|mistrust|blame|nominate|(?:suspicious|wary) (?:of|about|towards?)"
    r"|lean(?:ing)?(?: towards?)?|bet(?:ting)? on|caught|pick|choose|point(?:ing)? (?:the"
    r"|my) finger at|not (?:\w+ly )?(?:trust|believe)"
    r"|(?:(?:my|a|some|strong|serious) ){0,2}(?:doubts|suspicions?|bad feeling|eyes?) (?:about|of|on)"
)
_OPINION = (
    r"think|thinking|believe|reckon|bet|guess|suspect|feel|feeling|hunch|sense|say|know|sure|certain|convinced"
    r"|confident|positive|afraid|fear|swear|conclude|suspicion|theory|opinion|gut|agree"
)
# A name that ends its clause, or is followed only by a reason. In "I suspect Carl is innocent" it does not.
_AS_OBJECT = (
    rf"(?!'s| (?:{_AUXILIARY}|(?!based|as|this|guys|folks|pls)[a-z]+(?:ed|s)|told|found|knew|saw|as (?:the|our) leader"
    r"|of being (?:the )?(?:innocent|detective|seer|town))\b)"
)
# What may stand before a subject. In "whoever defends Bob is Mafia", Bob is not the subject.
_OPENERS = (
    rf"that|and|but|because|since|as|then|thus|hence|well|yes|ok|okay|me|you|us|is|like|means|why"
    rf"|says|player|{_OPINION}"
    r"|shows?|proves?|suggests?|out|clear|obvious|learn(?:ed|t)|discovered|realised|realized|found|confirm|guys|folks"
)
_TAKES_AN_OBJECT = (
    r"of|to|for|with|on|at|by|from|about|against|than|after|before|near|n?or|when|were|[a-z]+(?:ing|ed|s)"
)
_START = (
    rf"(?:^|(?<=[^\w\s'@] )|(?<=[(—–])|\b(?:{_OPENERS}|{_ADVERB}) "
    rf"|\b(?!(?:{_TAKES_AN_OBJECT}) )[a-z]+ (?=@\d+ (?:is|must|has|seems|looks)\b))"
)
_CALL = r"(?:^|(?<=[^\w\s'@] )|\b(?:so|and|then|please|just|now|time to|join me in|help me|best to|is to) )"
_SPEAKER = r"\b(?:i|we|let us|every(?:one|body)|you all|town|you(?= should| must| need| have to))"

_FRAMES = [
    re.compile(frame)
    for frame in (
        # Carl is the Mafia. Carl's story sounds fishy. Carl, you are lying.
        rf"{_START}{_NAMES}(?:'s(?: (?!an? |the |not )[a-z]+){{1,3}}(?= (?:is|are|seem|look|sound|feel))|,? you|:| =)?"
        r"(?!, (?!\w+(?: \w+)?,))"
        rf"{_IS}(?:{_GUILT}){_NOT_A_MODIFIER}",
        rf"{_START}you{_IS}(?:{_GUILT}), {_NAMES}\W*$",
        # The Mafia is Carl. My top suspect is Carl. It must be Carl.
        rf"{_START}(?:(?:{_DETERMINER}|{_ADVERB}) ){{0,4}}(?:{_VILLAIN}|suspicious|{_WANTED})"
        rf"(?: member| player| one| person)?(?: among us)?(?:(?: is)?:|(?: (?:{_LINKING}|{_ADVERB})){{1,5}}) "
        rf"{_NAMES}{_AS_OBJECT}",
        rf"{_START}it(?: (?:{_LINKING}|{_ADVERB})){{1,5}}(?: you,)? {_NAMES}"
        rf"(?=\s*(?:$|[^\w\s'@])| (?:because|since|then|and|so|for sure)\b| who{_IS}(?:{_GUILT}))",
        rf"\b(?:leaves|makes) {_NAMES}{_IS}(?:{_VILLAIN}|{_SHADY}){_NOT_A_MODIFIER}",
        # I suspect Carl. Let us vote Carl out. Vote Carl.
        rf"{_SPEAKER}(?:,? (?:{_WILL}|{_ADVERB})){{0,7}} (?:{_OUST}|{_SUSPECT})(?: you,| both)? {_NAMES}{_AS_OBJECT}",
        rf"{_CALL}(?:{_OUST}|suspect:?|do not (?:trust|believe)|watch out for|beware(?: of)?) {_NAMES}{_AS_OBJECT}"
        r"(?! (?:\w+ )?(?:is|was|would|will)\b(?<!he is))",
        rf"{_START}{_NAMES}, i(?: (?:{_WILL}|{_ADVERB})){{0,4}} (?:{_OUST}|{_SUSPECT}) you\b",
        rf"(?:{_SPEAKER}(?: (?:{_WILL}|{_ADVERB})){{0,7}} |{_CALL})(?:get|take|send|throw|want|put|lock) {_NAMES}"
        r" (?:out|down|home|gone|away|up|eliminated|arrested|voted)\b",
        # Carl has to go. Carl gets my vote.
        rf"{_START}{_NAMES} (?:(?:should|must|needs? to|ha(?:s|ve)(?: got)? to) (?:go(?=\W*$|,| today| because)"
        r"|be (?:voted|eliminated|lynched|arrested|removed|hanged|executed))"
        r"|makes me suspicious|(?:has|gets|is(?: getting)?) my vote|is (?:who|the one) i (?:suspect"
        r"|am voting|will vote))",
        # My vote goes to Carl. All signs point to Carl.
        rf"(?<!withdraw )(?<!retract )(?<!regret )\bmy (?:(?:{_RANK}) )?"
        rf"(?:vote|money|bet|guess|pick|gut|suspicions?)(?::|(?: (?:{_LINKING}|{_ADVERB}|will"
        rf"|would|go|goes|going|falls?|lies?|rests?|stays?|says|on|for|with|against)){{1,4}}) {_NAMES}{_AS_OBJECT}",
        rf"\b(?:everything|evidence|signs|clues|investigation|it|this|that|suspicions?"
        rf"|gut)(?: (?:{_ADVERB}|is|are)){{0,2}} "
        rf"point(?:s|ing)?(?: \w+ly| straight)? (?:to|at|towards?) {_NAMES}{_AS_OBJECT}",
        # I find Carl suspicious. Something is off about Carl.
        rf"\bi(?: (?:{_WILL}|{_ADVERB})){{0,4}} "
        r"(?:identified|find|found|consider|believe|suspect|see|call(?:ing)?|name|declare)"
        rf" {_NAMES}(?:'s [a-z]+)?{_IS}(?:{_VILLAIN}|{_SHADY}){_NOT_A_MODIFIER}",
        rf"\bsomething(?: (?:{_LINKING}|{_ADVERB})){{0,3}} (?:off|wrong|{_SHADY}) (?:about|with) {_NAMES}",
        r"(?:我们?(?:[很最也要会就]|比较|有点|建议|决定)*(?:怀疑|投票?给?)"
        r"|(?:^|[，,]|大家|请)(?:投票?给?|出)) ?"
        r"(?P<names>@\d+)(?!\d| ?[的不]| ?是(?:好|预|侦))",
        r"(?P<names>@\d+) ?(?:[就才]|肯定|一定|应该)?(?:是一?[个匹]?(?:狼人?|黑手党|凶手|坏人)"
        r"|[很最]?可疑|在[说撒]谎)(?![a-z一-鿿])",
    )
]

# What keeps a match from being the speaker's own view.
_SUPPOSITION = re.compile(
    r"\b(?:if|unless|suppose|supposing|imagine|pretend|assum(?:e|ing)|whether|in (?:that )?case"
    r"|hypothetically|either|neither"
    r"|(?:let us|^) ?say(?! (?:we|goodbye))|wish|hope|wonder)\b|如果|假如|假设|就算|即使|要是|或"
)
_HEARSAY = re.compile(
    r"(?:@\d+|\b(?:s?he|they|you|people|some|others|\w+(?:one|body)|who))(?: (?!i\b|we\b|me\b)[a-z]+){0,3} "
    r"(?:sa(?:ys?|id|ying)|claim\w*|think\w*|believes?|insist\w*|t(?:old|ells?|elling)|argue[sd]|suggest\w*|wants?"
    r"|reckons|feels(?! (?:like|off))|suspects|wrote|shouted|sure|convinced|asked|urge[sd])\b"
    r"|according to (?!m[ye])|\b(?:i (?:have )?heard|rumou?r|the (?:claim|idea|notion))\b|@\d+'s (?:\w+ ){1,2}that\b"
    r"|@\d+ ?(?:说|觉得|认为)"
)
# A clause with a subject of its own before the match, as in "Alice found Carl suspicious" or "those who trust Carl".
_OTHER_SUBJECT = re.compile(r"^\s*(?:@\d+|s?he|they) (?!is right|and @)[a-z]+ |\bwho(?:ever)? (?!the |it )")
_ATTRIBUTED = re.compile(
    r"\W*(?:according to (?!m[ye])|(?:or so )?(?:says|said|claims) @"
    r"|(?:or so )?(?:@\d+|s?he|they) (?:says?|said|claims?)\W*$)"
)
_DENIAL = re.compile(
    r"\b(?:not|no|never|nobody|nothing|hardly|doubt|doubtful|deny|refuse|unlikely|impossible|wrong|false|mistake"
    r"|untrue|unsure|disagree|thought|used to|stop|before|rather than|instead of)\b|[不别没昨]|上一?轮"
)
_TAKEN_BACK = re.compile(r",? or @| and (?:we|you|town)(?: will)? lose")
_GREETING = re.compile(r"(?:hi|hello|hey)\b.*it is $")
_MERELY_POSSIBLE = re.compile(r"\b(?:maybe|perhaps|possibl[ey]|might|may|could|can(?! not| only))\b")
_OWN_OPINION = re.compile(rf"\b(?:i|my)(?: [a-z]+){{0,3}} (?:{_OPINION})\b|\bcould only\b|\bi can\b")
# These hold a word of denial or supposition, and only add weight.
_EMPHASIS = re.compile(
    r"\b(?:(?:i have |there is )?(?:no|without a|without|beyond) (?:doubt|question)(?: in my mind)?(?: that)?"
    r"|make no mistake|if you ask me|if i had to (?:guess|pick|choose)|if (?:you|we) want to win|not going to lie)"
)
_SENTENCE = re.compile(r"[^.!?\n。！？]+[?？]?")
_QUESTION = re.compile(
    r"[?？]$|^\s*(?:is|are|was|could|should|would|(?:why|what|who|how) (?:is|do|does|would|should)) "
)
# "Bob is not the Mafia. Carl is."
_ELLIPSIS = re.compile(rf"( not )((?:the |a )?(?:{_VILLAIN}))[.,;](?: but)? (@\d+) is(?=[.!]|$)")
# "Who is the Detective? It is Carl."
_ANSWER_ABOUT_TOWN = re.compile(r"\b(?:detective|seer|doctor|innocent|trust)\? it is @\d+")
_PARENTHESIS = re.compile(r", (?:i (?:think|believe|suspect|am sure)|honestly|frankly|in my (?:opinion|view)),")
_NEW_THOUGHT = re.compile(r"[;；]|\b(?:but|however|so|therefore)\b|\band (?=i |we )|但是?|所以")
_NEW_CLAUSE = re.compile(r"[,:;，；—–]| - |\b(?:but|because|since|and|so)\b")
_LONGEST_SENTENCE = 1000


def accused_in(text: str, players: tuple[str, ...]) -> list[str]:
    """The players whom the speaker calls guilty or suspicious, or wants voted out, in order."""
    accused = []
    for sentence in _plain_sentences(text, players):
        matches = (match for frame in _FRAMES for match in frame.finditer(sentence))
        for match in sorted(matches, key=lambda match: match.start("names")):
            if _is_own_view(match):
                accused += [players[int(place)] for place in re.findall(r"\d+", match["names"])]
    return list(dict.fromkeys(accused))


def _plain_sentences(text: str, players: tuple[str, ...]) -> Iterator[str]:
    """Each sentence that names a player and is no question, in the plain form."""

    def numbered(name: re.Match[str]) -> str:
        return f"@{players.index(player_named(name[0], players))}"

    text = re.sub(name_pattern(players), numbered, text.replace("@", ""), flags=re.IGNORECASE)
    text = text.lower().replace("’", "'")
    for short, full in _CONTRACTIONS.items():
        text = re.sub(short, full, text)
    text = _ANSWER_ABOUT_TOWN.sub("?", text)
    text = _PARENTHESIS.sub("", text)
    text = _ELLIPSIS.sub(r"\1\2. \3 is \2", text)
    for sentence in _SENTENCE.findall(text):
        if "@" in sentence and len(sentence) <= _LONGEST_SENTENCE and not _QUESTION.search(sentence):
            yield " ".join(_EMPHASIS.sub("", sentence).split()).strip(" ,-•…")


def _is_own_view(match: re.Match[str]) -> bool:
    """Whether a match is asserted: not denied, supposed, merely possible or put in another's mouth."""
    sentence = match.string
    # The "not" of "I do not trust Carl" is part of the accusation, and denies nothing.
    lead = sentence[: match.start()] + sentence[match.start() : match.start("names")].replace("not ", "")
    rest = sentence[match.end() :]
    thought = _NEW_THOUGHT.split(lead)[-1]
    clause = _NEW_CLAUSE.split(lead)[-1]
    if _SUPPOSITION.search(thought) or _SUPPOSITION.search(_NEW_THOUGHT.split(rest)[0]):
        return False
    if _HEARSAY.search(thought) or _ATTRIBUTED.match(rest) or _DENIAL.search(clause):
        return False
    if _OTHER_SUBJECT.search(clause) or re.match(r"@\d+: ", lead):
        return False
    if _TAKEN_BACK.match(rest) or _GREETING.match(lead):
        return False
    return not _MERELY_POSSIBLE.search(clause + match[0]) or bool(_OWN_OPINION.search(thought))
