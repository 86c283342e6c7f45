"""From records to decisions about real people, and back to estimated effects."""
