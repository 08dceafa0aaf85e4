"""What keeps an edit from being lost: to another editor, to a form that is sent twice, or to the config file."""
