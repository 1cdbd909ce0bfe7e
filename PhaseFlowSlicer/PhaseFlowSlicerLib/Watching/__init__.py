"""What must hold whatever the user does to the scene, with the panel open or not."""
