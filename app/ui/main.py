"""The script that Streamlit runs at every interaction. What it imports is read only once."""

from app.ui import shell

shell.run()
