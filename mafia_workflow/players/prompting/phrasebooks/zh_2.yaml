# The second edition in Chinese. It has the keys of en_2.yaml.
version: 1

rules.kill: "每晚{killer}选择一名受害者，该玩家在天亮时死亡。"
rules.pack_kill: "{killers}互相认识，每晚秘密投票选出一名受害者，该玩家在天亮时死亡。"
rules.kill_partner: "受害者可以是任何存活的玩家，包括{killer}。"
rules.no_kill_partner: "受害者不能是{killer}。"
rules.overpower: "玩家可以放弃自己的这次发言，占用当天还要发言的另一名玩家的下一次发言，这叫抢话。"
rules.runoff: "平票时重投一次，再平票则抽签。"
rules.no_runoff: "平票时抽签决定。"
rules.text: "你是其中一名玩家，给你写信息的是主持人。你的每次回复都是简短的两行。第一行以“推理：”开头，别人看不到。第二行以“回答：”开头，写你的行动，或者你当众说的话。不合规的回答只有一次警告。"

event.check_guilty: "你查验了{target}，私下得知{target}是{killer}。"
event.check_clear: "你查验了{target}，私下得知{target}不是{killer}。"
event.check_role: "你查验了{target}，私下得知其身份是{role}。"
event.revealed: "其身份是{role}。"
event.draw: "{players}平票，抽签决定。"

identity: "你是{player}，身份是{role}。{goal}"
goal.town: "{killer}全部出局，你就获胜。"
goal.mafia: "{killers}战胜好人，你就获胜。"
goal.possessed: "{killers}获胜，你就获胜。"

ask.speech: "轮到你发言了，其他玩家都会听到。"
ask.may_overpower: ""

format.name: "请只回复两行：\n推理：一句简短的话\n回答：上面列出的一个名字，不要写别的"
format.choice: "请只回复两行：\n推理：一句简短的话\n回答：你的选择"
format.speech: "请只回复两行：\n推理：一句简短的心里话\n回答：“你当众说的一两句话”"
format.talk: "请只回复两行：\n推理：一句简短的心里话\n回答：“你对同伴说的话，包括你提议的名字”"
format.claim: "请只回复两行：\n推理：一句简短的心里话\n回答：规则里列出的一个句子"
format.interrupt: "请只回复两行：\n推理：一句简短的心里话\n回答：你的行动"

compact.rules.no_kill_partner: ""
compact.rules.text: "“回答：”之后是你的行动，之前的内容别人看不到。"
compact.identity: "{goal}"
compact.format.name: "最后写“回答：”和一个名字。"
compact.format.choice: "最后写“回答：”和你的选择。"
compact.format.speech: "最后写“回答：”和你当众说的话。"
compact.format.talk: "最后写“回答：”和你对同伴说的话。"
compact.format.claim: "最后写“回答：”和你选的句子。"
compact.format.interrupt: "最后写“回答：”和你的行动。"
