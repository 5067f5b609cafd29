"""The session, storage, and how work is sized and sent to tasks."""
