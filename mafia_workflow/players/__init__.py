"""Who sits in a seat: a scripted control, or a model through a ReActAgent."""
