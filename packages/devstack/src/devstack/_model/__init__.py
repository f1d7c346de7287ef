"""What a stack is made of, and the plan for it. Nothing here starts anything."""
