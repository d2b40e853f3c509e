# @package _global_
# The backbone reads an encoder's features. encoder= chooses this, and with it the files of that name in other folders.
{}
