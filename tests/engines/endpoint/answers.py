"""What a fake endpoint answers, and a short game to play against it."""

import json

from tests.support import options_in

SHORT = ["rules.players=4", "rules.first_phase=day", "rules.max_days=1", "rules.discussion_rounds=1"]


def legal(body, _=None):
    return {"content": f"Answer: {options_in(body['messages'])[0]}"}


def answered(message, finish_reason="stop", prompt_tokens=7, **usage):
    choice = {"message": message, "finish_reason": finish_reason}
    return json.dumps({"choices": [choice], "usage": {"prompt_tokens": prompt_tokens, **usage}}).encode()


def refusal(words, status=400):
    return status, {}, json.dumps({"error": {"message": words, "code": 400}}).encode()
