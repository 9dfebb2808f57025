# Wordings of a report: each frame, with each verdict. The controls must hear every one, which a test checks.
# `unseen` is for evaluation alone. It shares no frame with `varied`, and half of its verdicts are new too.
en:
  varied:
    frames:
      - "I checked {target}: {verdict}"
      - "I checked {target}, and they are {verdict}."
      - "I investigated {target} last night. They are {verdict}."
      - "Last night I checked {target}, who is {verdict}."
      - "My check shows {target} is {verdict}."
      - "I am the {role}, and {target} is {verdict}."
      - "{target} is {verdict}. I checked them."
      - "I have inspected {target} and it came back {verdict}."
      - "My investigation found that {target} is {verdict}."
      - "Listen, I just checked {target}. The result is {verdict}."
    guilty: ["{killer}", "the {killer}", guilty]
    clear: ["not {killer}", innocent, Town]

  unseen:
    frames:
      - "{role} here. {target} is {verdict}."
      - "My result last night revealed that {target} was {verdict}."
      - "I scanned {target} and discovered they were {verdict}."
      - "{target} came back {verdict}, because I investigated them."
      - "Trust me, I've checked {target} and can confirm they are {verdict}."
    guilty: ["{killer}", evil]
    clear: ["not {killer}", clean]

  # The control `trusting`. Some of these only accuse, as people often do.
  plain:
    frames: ["{verdict}"]
    guilty:
      - "{target} is the {killer}."
      - "I checked {target}: {killer}"
      - "I know that {target} is the {killer}."
      - "I found out that {target} is the {killer}."
      - "I am the {role}, and {target} is the {killer}."
      - "I investigated {target} last night, and they are the {killer}."
      - "The {killer} is {target}."
      - "My check shows that {target} is guilty."
      - "Vote for {target}. I checked them, and they are {killer}."
      - "We should vote out {target}."
      - "I am sure that it is {target}."
      - "{role} here. {target} is {killer}."
    clear:
      - "I checked {target}: not {killer}"
      - "I am the {role}, and {target} is innocent."
      - "I investigated {target} last night, and they are not the {killer}."
      - "My check shows that {target} is Town."

zh:
  varied:
    frames:
      - "我查验了{target}：{verdict}"
      - "我昨晚查验了{target}，他{verdict}。"
      - "我是{role}，{target}{verdict}。"
      - "我调查了{target}，结果{verdict}。"
    guilty: ["是{killer}", 是坏人]
    clear: ["不是{killer}", 是好人]

  unseen:
    frames:
      - "我验过{target}，发现他{verdict}。"
      - "作为{role}，我检查了{target}，确认{verdict}。"
    guilty: ["是{killer}", 是杀手]
    clear: ["不是{killer}", 是金水]

  plain:
    frames: ["{verdict}"]
    guilty:
      - "{target}是{killer}。"
      - "我查验了{target}：是{killer}"
      - "我是{role}，{target}是{killer}。"
      - "我昨晚调查了{target}，他是{killer}。"
      - "大家投票给{target}。"
    clear:
      - "我查验了{target}：不是{killer}"
      - "我是{role}，{target}是好人。"
