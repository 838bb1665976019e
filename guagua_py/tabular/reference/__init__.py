"""At the end of training, these modules count the reference that the model stores."""
