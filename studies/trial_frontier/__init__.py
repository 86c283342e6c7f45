"""What a trial over time needs in people, against the benefit that it keeps."""
