"""The replay memory: slots that hold data set indices, and the policies that fill them."""
