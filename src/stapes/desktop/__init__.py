"""What stapes needs of a desktop: its microphones, its clipboard and its keyboard."""
