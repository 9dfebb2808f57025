"""A finished game: as frozen data, as stored JSON, as text and as token sequences."""
