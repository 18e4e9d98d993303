"""From messages to answers, through one trace model. Private to the commands."""
