"""What the runtime keeps: events, stores, memory and drafts, and their redaction."""
