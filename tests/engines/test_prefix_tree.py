from hypothesis import given, settings
from hypothesis import strategies as st

from mafia_workflow.engines.transformers.prefix_tree import PrefixTree, Walk

ROOTS = st.sampled_from([None, "policy"])
SEQUENCES = st.lists(st.lists(st.integers(0, 1), min_size=1, max_size=12), min_size=1, max_size=4)
# Each round has a root, its sequences, how many tokens of each come first, and whether the root is then forgotten.
ROUNDS = st.lists(st.tuples(ROOTS, SEQUENCES, st.integers(1, 12), st.booleans()), max_size=12)


class Cache:
    """It notes the prefix that each slot was last computed for."""

    def __init__(self, capacity):
        self.tree = PrefixTree(capacity)
        self.held = {}
        self.computed = []

    def serve(self, root, walks, budget=100):
        while walks:
            grown = self.tree.grow(root, walks, [len(walk.tokens) for walk in walks], budget)
            assert sum(len(branch.tokens) for _, branch in grown) <= budget
            assert grown or walks[0].is_whole, "The first walk always gets on."
            for walk, branch in grown:
                for place in range(branch.start, len(branch.path)):
                    self.held[branch.path[place]] = prefix = (root, *walk.tokens[: place + 1])
                    self.computed.append(prefix)
            for walk in walks:
                assert [self.held[slot] for slot in walk.path] == prefixes(root, walk.tokens)[: len(walk.path)]
            walks = [walk for walk in walks if not walk.is_whole]

    def decode(self, root, sequences, prompt_length, budget):
        walks = [Walk(tokens[:prompt_length]) for tokens in sequences]
        for length in range(prompt_length, 13):
            for walk, tokens in zip(walks, sequences, strict=True):
                walk.tokens += tokens[len(walk.tokens) : length]
            self.serve(root, walks, budget)


def prefixes(root, tokens):
    return [(root, *tokens[: place + 1]) for place in range(len(tokens))]


@given(ROUNDS, st.integers(1, 16))
@settings(derandomize=True, deadline=None)
def test_with_room_each_prefix_is_computed_once_until_its_root_is_forgotten(rounds, budget):
    cache, known = Cache(1000), set()
    for root, sequences, prompt_length, forgets in rounds:
        cache.computed = []
        cache.decode(root, sequences, prompt_length, budget)
        needed = {prefix for tokens in sequences for prefix in prefixes(root, tokens)}
        assert sorted(cache.computed) == sorted(needed - known)
        known |= needed
        if forgets:
            cache.tree.forget(root)
            known = {prefix for prefix in known if prefix[0] != root}


@given(ROUNDS, st.integers(1, 16), st.integers(12, 30))
@settings(derandomize=True, deadline=None)
def test_a_full_tree_serves_every_walk_from_the_right_slots(rounds, budget, capacity):
    cache = Cache(capacity)
    for root, sequences, prompt_length, forgets in rounds:
        cache.decode(root, sequences, prompt_length, budget)
        if forgets:
            cache.tree.forget(root)
    assert set(cache.held) <= set(range(capacity))


def test_the_least_recently_used_nodes_go_first_even_from_the_middle_of_a_segment():
    cache = Cache(8)
    for tokens in ([1, 2, 3, 4], [5, 6, 7, 8], [1, 2], [9, 9]):
        cache.serve(None, [Walk(tokens)])
    cache.computed = []
    for tokens in ([5, 6, 7, 8], [1, 2, 3]):
        cache.serve(None, [Walk(tokens)])
    assert cache.computed == [(None, 1, 2, 3)]
