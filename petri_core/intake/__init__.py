"""From uploaded files to a snapshot: decoding, label sheets, plates and splits."""
