"""Small Alpino documents, written as brackets.

`(role:cat ...)` is a phrase and `role:tag:position:word` a word. `=1` after the role gives a node
index 1, and `role=1` alone refers to it.
"""

import re
from xml.sax.saxutils import quoteattr

TRANSITIVE = """(--:smain (su:np det:lid:0:Het hd:n:1:paviljoen) hd:ww:2:heeft
    (obj1:np det:lid:3:een mod:adj:4:T-vormige hd:n:5:onderbouw)) --:let:6:."""
NESTED_MODIFIER = "(--:np det:lid:0:de (mod:ppres mod:bw:1:thans hd:ww:2:geldende) hd:n:3:rentestand)"
CONTROL = """(--:smain su=1:n:0:Luns hd:ww:1:weigert
    (vc:ti cmp:vz:3:te (body:inf su=1 obj1:n:2:kleur hd:ww:4:bekennen)))"""
RELATIVE = """(--:np det:lid:0:het hd:n:1:werk
    (mod:rel rhd=1:vnw:2:dat (body:ssub su=1 mod:bw:3:wel predc:adj:4:nodig hd:ww:5:blijkt)))"""
QUESTION = "(--:whq whd=1:vnw:0:Wat (body:sv1 su=1 hd:ww:1:heeft obj1:n:2:voorrang))"
SHARED_SUBJECT = """(--:conj (cnj:sv1 su=1:vnw:0:Ze hd:ww:1:glimlacht) crd:vg:2:en
    (cnj:sv1 su=1 hd:ww:3:zegt))"""
SHARED_DETERMINER = """(--:conj (cnj:np det=1:vnw:0:haar hd:n:1:gezin) crd:vg:2:en
    (cnj:np det=1 hd:n:3:carriere))"""
MULTI_WORD = """(--:smain (su:mwu mwp:spec:0:Gene mwp:spec:1:Clark) hd:ww:2:maakt
    (obj1:np mod:adj:3:prachtige hd:n:4:muziek))"""
NO_COORDINATOR = "(--:conj cnj:n:0:appels cnj:n:1:peren)"
TYPABLE = [
    *(TRANSITIVE, NESTED_MODIFIER, CONTROL, RELATIVE),
    *(QUESTION, SHARED_SUBJECT, SHARED_DETERMINER, MULTI_WORD),
]


def alpino_xml(brackets, tag_attribute="pt"):
    open_phrases = [("top:top", [], [])]  # label, daughters' XML, word positions

    def attributes(role):
        role, _, index = role.partition("=")
        return f'rel="{role}"' + (f' index="{index}"' if index else "")

    def close():
        label, daughters, positions = open_phrases.pop()
        role, category = label.split(":")
        span = f'begin="{min(positions, default=0)}" end="{max(positions, default=0) + 1}"'
        return f'<node {attributes(role)} cat="{category}" {span}>\n{"".join(daughters)}</node>\n', positions

    for token in re.findall(r"\)|[^\s)]+", brackets):
        if token.startswith("("):
            open_phrases.append((token[1:], [], []))
            continue
        if token == ")":
            xml, positions = close()
        elif ":" in token:
            role, tag, position, word = token.split(":", 3)
            positions, span = [int(position)], f'begin="{position}" end="{int(position) + 1}"'
            xml = f'<node {attributes(role)} {tag_attribute}="{tag}" {span} word={quoteattr(word)}/>\n'
        else:
            xml, positions = f"<node {attributes(token)}/>\n", []
        open_phrases[-1][1].append(xml)
        open_phrases[-1][2].extend(positions)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<alpino_ds version="1.3">\n{close()[0]}</alpino_ds>\n'
