"""Everything that turns a prompt into a reply: engines, chat templates and endpoints."""
