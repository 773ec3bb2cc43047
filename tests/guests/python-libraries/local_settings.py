PASSWORD = "not for the component"
