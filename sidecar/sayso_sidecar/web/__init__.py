"""The web inbox: a door onto gate/. Only `site` is imported when the inbox is off."""
