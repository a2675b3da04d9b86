"""The Streamlit app. A page picks a view, has it computed, and shows it."""
