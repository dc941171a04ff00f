"""Supertags for any language, from dependency trees or labelled constituency trees."""
